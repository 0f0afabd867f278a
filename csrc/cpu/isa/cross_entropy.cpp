// Softmax and cross-entropy in one pass each way.
#include "cpu/float_mode.h"
#include "cpu/isa/kernels.h"
#include "cpu/isa/parallel.h"
#include "cpu/isa/rows.h"
#include "kernels/class_scores.h"

namespace qg::cpu::QG_ISA {
namespace {

template <class T, class At>
QG_INLINE Vec<T> log_p_at(const ClassScores<T>& batch, int64_t i, At at) {
  return at.load(batch.row(i)) - batch.largest[i] - batch.log_sums[i];
}

template <class T, class At>
QG_INLINE Vec<T> mass_at(const ClassScores<T>& batch, int64_t i, At at) {
  const int64_t* const labels = batch.in.labels;
  const Vec<T> target = labels
                            ? indicator<Vec<T>>(lane_numbers<T>() ==
                                                static_cast<IntegerLike<T>>(labels[i] - at.start))
                            : at.load(batch.targets + i * batch.in.classes);
  return batch.mass(target, at.load_or(batch.weights, 1));
}

// The logarithms are taken afterwards, a vector of rows at a time.
template <class T>
void measure_rows(const ClassScores<T>& batch, int64_t begin, int64_t end) {
  using V = Vec<T>;
  const bool normalized = batch.in.normalized;
  for (int64_t i = begin; i < end; ++i) {
    const V largest = normalized ? V{} : row_max(batch.row(i), batch.in.classes);
    batch.largest[i] = largest[0];
    batch.log_sums[i] =
        normalized ? 1 : row_sum<T>(batch.in.classes, [&](auto at) QG_INLINE_LAMBDA {
          return Math<V>::exp(at.load(batch.row(i)) - largest);
        });
  }
  for_spans<T>(begin, end, [&](auto at) QG_INLINE_LAMBDA {
    at.store(batch.log_sums, Math<V>::log(at.load(batch.log_sums)));
  });
}

template <class T>
T row_loss(const ClassScores<T>& batch, int64_t i) {
  if (batch.is_ignored(i)) return 0;
  if (batch.is_one_hot()) return batch.one_hot_loss(i, batch.largest[i], batch.log_sums[i]);
  return row_sum<T>(batch.in.classes, [&](auto at) QG_INLINE_LAMBDA {
    return weighted(mass_at(batch, i, at), -log_p_at(batch, i, at));
  });
}

template <class T>
void row_gradient(const ClassScores<T>& batch, int64_t i, T scale, T* out) {
  const int64_t classes = batch.in.classes;
  if (batch.is_ignored(i))
    return for_spans<T>(0, classes, [&](auto at) { at.store(out, Vec<T>{}); });
  const auto mass = [&](auto at) QG_INLINE_LAMBDA { return mass_at(batch, i, at); };
  const T total_mass = batch.is_one_hot() ? batch.weight(i) : row_sum<T>(classes, mass);
  for_spans<T>(0, classes, [&](auto at) QG_INLINE_LAMBDA {
    at.store(out, scale * batch.gradient(log_p_at(batch, i, at), mass(at), total_mass));
  });
}

template <class T>
void forward(const CrossEntropyArgs& args) {
  const ClassScores<T> batch(args);
  T* const losses = static_cast<T*>(args.row_losses);
  parallel_for(args.rows, 1, args.rows * row_cycles<T>(args.classes),
               [=](int64_t begin, int64_t end) {
                 measure_rows(batch, begin, end);
                 for (int64_t i = begin; i < end; ++i) losses[i] = row_loss(batch, i);
               });
  if (args.reduction == LossReduction::None) return;
  double total = 0, weight = 0;
  for (int64_t i = 0; i < args.rows; ++i) {
    total += losses[i];
    weight += batch.weight(i);
  }
  batch.finish(args.loss, total, weight);
}

template <class T>
void backward(const CrossEntropyGradArgs& args) {
  const ClassScores<T> batch(args);
  T* const out = static_cast<T*>(args.grad_scores);
  parallel_for(args.rows, 1, args.rows * row_cycles<T>(args.classes) / 2,
               [=, grad = args.grad](int64_t begin, int64_t end) {
                 for (int64_t i = begin; i < end; ++i)
                   row_gradient(batch, i, batch.scale(grad, i), out + i * batch.in.classes);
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
