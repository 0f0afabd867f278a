// The arithmetic of softmax and cross-entropy that every back end shares.
#pragma once

#include "kernels/args.h"

namespace qg {

// The backward pass of softmax, or of its logarithm, first sums this over the row.
template <class V>
QG_INLINE V softmax_grad_term(bool logarithm, V grad, V y) {
  return logarithm ? grad : grad * y;
}

template <class V>
QG_INLINE V softmax_grad(bool logarithm, V grad, V y, V row_sum) {
  return logarithm ? grad - Math<V>::exp(y) * row_sum : (grad - row_sum) * y;
}

// A batch of cross-entropy. A row's loss is -sum(mass * log_p) over its classes. Probabilities are
// never stored: the backward pass recomputes them from two numbers a row.
template <class T>
struct ClassScores {
  QG_INLINE explicit ClassScores(const CrossEntropyInputs& in)
      : in(in),
        scores(static_cast<const T*>(in.scores)),
        targets(static_cast<const T*>(in.targets)),
        weights(static_cast<const T*>(in.weights)),
        largest(static_cast<T*>(in.statistics)),
        log_sums(largest + in.rows),
        smoothing(static_cast<T>(in.smoothing)),
        smoothing_per_class(static_cast<T>(in.smoothing / static_cast<double>(in.classes))) {}

  QG_INLINE T& divisor() const { return log_sums[in.rows]; }
  QG_INLINE const T* row(int64_t i) const { return scores + i * in.classes; }
  QG_INLINE bool is_one_hot() const { return in.labels && smoothing == 0; }

  // On a GPU a label out of range gets this far, since its error is raised later.
  QG_INLINE bool is_ignored(int64_t i) const {
    return in.labels &&
           (in.labels[i] == in.ignore_index || in.labels[i] < 0 || in.labels[i] >= in.classes);
  }

  // The row's share of the mean's divisor.
  QG_INLINE T weight(int64_t i) const {
    if (is_ignored(i)) return 0;
    return in.labels && weights ? weights[in.labels[i]] : 1;
  }

  QG_INLINE T one_hot_loss(int64_t i, T row_largest, T log_sum) const {
    return weight(i) * (log_sum - (row(i)[in.labels[i]] - row_largest));
  }

  template <class V>
  QG_INLINE V mass(V target, V class_weight) const {
    return class_weight * ((1 - smoothing) * target + smoothing_per_class);
  }

  template <class V>
  QG_INLINE V gradient(V log_p, V class_mass, T total_mass) const {
    return (in.normalized ? V{} : total_mass * Math<V>::exp(log_p)) - class_mass;
  }

  QG_INLINE void finish(void* loss, double total, double total_weight) const {
    if (in.reduction == LossReduction::Sum) total_weight = 1;
    divisor() = static_cast<T>(total_weight);
    *static_cast<T*>(loss) = static_cast<T>(total / total_weight);
  }

  // What the incoming gradient contributes to row i.
  QG_INLINE T scale(const void* grad, int64_t i) const {
    const T* const values = static_cast<const T*>(grad);
    return in.reduction == LossReduction::None ? values[i] : values[0] / divisor();
  }

  CrossEntropyInputs in;
  const T *scores, *targets, *weights;
  T *largest, *log_sums;
  T smoothing, smoothing_per_class;
};

}  // namespace qg
