// Softmax and cross-entropy in one pass each way. Probabilities are never stored: the backward
// pass recomputes them from two numbers a row.
#include "cpu/float_mode.h"
#include "cpu/isa/kernels.h"
#include "cpu/isa/parallel.h"
#include "cpu/isa/rows.h"

namespace qg::cpu::QG_ISA {
namespace {

template <class T>
class Batch {
  using V = Vec<T>;

 public:
  explicit Batch(const CrossEntropyInputs& in)
      : in_(in),
        scores_(static_cast<const T*>(in.scores)),
        targets_(static_cast<const T*>(in.targets)),
        weights_(static_cast<const T*>(in.weights)),
        largest_(static_cast<T*>(in.statistics)),
        log_sums_(largest_ + in.rows),
        smoothing_(static_cast<T>(in.smoothing)),
        smoothing_per_class_(static_cast<T>(in.smoothing / static_cast<double>(in.classes))) {}

  T& divisor() const { return log_sums_[in_.rows]; }
  int64_t cycles() const { return in_.rows * row_cycles<T>(in_.classes); }

  void measure(int64_t begin, int64_t end) const {
    for (int64_t i = begin; i < end; ++i) {
      const V largest = in_.normalized ? V{} : row_max(row(i), in_.classes);
      largest_[i] = largest[0];
      log_sums_[i] = in_.normalized ? 1 : row_sum<T>(in_.classes, [&](auto at) QG_INLINE_LAMBDA {
        return Math<V>::exp(at.load(row(i)) - largest);
      });
    }
    for_spans<T>(begin, end, [&](auto at) QG_INLINE_LAMBDA {
      at.store(log_sums_, Math<V>::log(at.load(log_sums_)));
    });
  }

  T loss(int64_t i) const {
    if (is_ignored(i)) return 0;
    if (is_one_hot()) return weight(i) * (log_sums_[i] - (row(i)[in_.labels[i]] - largest_[i]));
    return row_sum<T>(in_.classes, [&](auto at) QG_INLINE_LAMBDA {
      return weighted(mass(i, at), -log_p(i, at));
    });
  }

  // The row's share of the mean's divisor.
  T weight(int64_t i) const {
    if (is_ignored(i)) return 0;
    return in_.labels && weights_ ? weights_[in_.labels[i]] : 1;
  }

  void gradient(int64_t i, T scale, T* out) const {
    if (is_ignored(i)) return for_spans<T>(0, in_.classes, [&](auto at) { at.store(out, V{}); });
    const T total_mass =
        is_one_hot()
            ? weight(i)
            : row_sum<T>(in_.classes, [&](auto at) QG_INLINE_LAMBDA { return mass(i, at); });
    for_spans<T>(0, in_.classes, [&](auto at) QG_INLINE_LAMBDA {
      const V expected = in_.normalized ? V{} : total_mass * Math<V>::exp(log_p(i, at));
      at.store(out, scale * (expected - mass(i, at)));
    });
  }

 private:
  const T* row(int64_t i) const { return scores_ + i * in_.classes; }
  bool is_ignored(int64_t i) const { return in_.labels && in_.labels[i] == in_.ignore_index; }
  bool is_one_hot() const { return in_.labels && smoothing_ == 0; }

  template <class At>
  QG_INLINE V log_p(int64_t i, At at) const {
    return at.load(row(i)) - largest_[i] - log_sums_[i];
  }

  template <class At>
  QG_INLINE V mass(int64_t i, At at) const {
    const V target = in_.labels
                         ? indicator<V>(lane_numbers<T>() ==
                                        static_cast<IntegerLike<T>>(in_.labels[i] - at.start))
                         : at.load(targets_ + i * in_.classes);
    return formula::class_mass(target, at.load_or(weights_, 1), splat(smoothing_),
                               splat(smoothing_per_class_));
  }

  const CrossEntropyInputs in_;
  const T *scores_, *targets_, *weights_;
  T *largest_, *log_sums_;
  const T smoothing_, smoothing_per_class_;
};

template <class T>
void forward(const CrossEntropyArgs& args) {
  const Batch<T> batch(args);
  T* const losses = static_cast<T*>(args.row_losses);
  parallel_for(args.rows, 1, batch.cycles(), [=](int64_t begin, int64_t end) {
    batch.measure(begin, end);
    for (int64_t i = begin; i < end; ++i) losses[i] = batch.loss(i);
  });
  batch.divisor() = 1;
  if (args.reduction == LossReduction::None) return;
  double total = 0, weight = 0;
  for (int64_t i = 0; i < args.rows; ++i) {
    total += losses[i];
    weight += batch.weight(i);
  }
  if (args.reduction == LossReduction::Sum) weight = 1;
  batch.divisor() = static_cast<T>(weight);
  *static_cast<T*>(args.loss) = static_cast<T>(total / weight);
}

template <class T>
void backward(const CrossEntropyGradArgs& args) {
  const Batch<T> batch(args);
  const T* const grad = static_cast<const T*>(args.grad);
  T* const out = static_cast<T*>(args.grad_scores);
  const int64_t grad_step = args.reduction == LossReduction::None, classes = args.classes;
  parallel_for(args.rows, 1, batch.cycles() / 2, [=](int64_t begin, int64_t end) {
    for (int64_t i = begin; i < end; ++i)
      batch.gradient(i, grad[i * grad_step] / batch.divisor(), out + i * classes);
  });
}

}  // namespace

void cross_entropy(const CrossEntropyArgs& args) {
  const FlushSubnormals flush;
  with_float_type(args.dtype, [&]<class T>() { forward<T>(args); });
}

void cross_entropy_grad(const CrossEntropyGradArgs& args) {
  const FlushSubnormals flush;
  with_float_type(args.dtype, [&]<class T>() { backward<T>(args); });
}

}  // namespace qg::cpu::QG_ISA
