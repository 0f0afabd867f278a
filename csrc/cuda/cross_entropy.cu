#include "cuda/kernels.h"
#include "cuda/reduce.cuh"
#include "cuda/rows.cuh"
#include "kernels/class_scores.h"

namespace qg::cuda {
namespace {

template <class T>
QG_DEVICE T mass_at(const ClassScores<T>& batch, int64_t i, int64_t j) {
  const T target = batch.in.labels ? indicator<T>(batch.in.labels[i] == j)
                                   : batch.targets[i * batch.in.classes + j];
  return batch.mass(target, batch.weights ? batch.weights[j] : T{1});
}

template <class T>
struct RowLosses {
  QG_DEVICE void operator()(const Row& row) const {
    const int64_t i = row.index;
    const T* const x = batch.row(i);
    T largest = 0, log_sum = 0, loss = 0;
    if (!batch.in.normalized) {
      largest = row.max(x);
      log_sum = Math<T>::log(row.sum<T>([&](int64_t j) { return Math<T>::exp(x[j] - largest); }));
    }
    if (!batch.is_one_hot())
      loss = row.sum<T>(
          [&](int64_t j) { return weighted(mass_at(batch, i, j), log_sum - (x[j] - largest)); });
    if (!row.is_leader()) return;
    batch.largest[i] = largest;
    batch.log_sums[i] = log_sum;
    losses[i] = batch.is_ignored(i)  ? 0
                : batch.is_one_hot() ? batch.one_hot_loss(i, largest, log_sum)
                                     : loss;
  }

  ClassScores<T> batch;
  T* losses;
};

template <class T>
struct Total : TwoSums {
  QG_DEVICE Accumulator load(int64_t i, int64_t, int64_t) const {
    return {losses[i], batch.weight(i)};
  }
  QG_DEVICE void finish(int64_t, Accumulator total) const {
    batch.finish(loss, total.first, total.second);
  }

  ClassScores<T> batch;
  const T* losses;
  void* loss;
};

template <class T>
struct Gradient {
  QG_DEVICE void operator()(const Row& row) const {
    const int64_t i = row.index;
    const T total_mass = batch.is_one_hot()
                             ? batch.weight(i)
                             : row.sum<T>([&](int64_t j) { return mass_at(batch, i, j); });
    const T scale = batch.scale(grad, i), largest = batch.largest[i], log_sum = batch.log_sums[i];
    const bool ignored = batch.is_ignored(i);
    row.for_columns([&](int64_t j) {
      const T log_p = batch.row(i)[j] - largest - log_sum;
      out[i * row.length + j] =
          ignored ? 0 : scale * batch.gradient(log_p, mass_at(batch, i, j), total_mass);
    });
  }

  ClassScores<T> batch;
  const void* grad;
  T* out;
};

}  // namespace

void cross_entropy(const CrossEntropyArgs& args) {
  with_float_type(args.dtype, [&]<class T>() {
    const ClassScores<T> batch(args);
    T* const losses = static_cast<T*>(args.row_losses);
    for_rows(args.rows, args.classes, RowLosses<T>{batch, losses});
    if (args.reduction != LossReduction::None)
      reduce_axis({1, args.rows, 1}, Total<T>{{}, batch, losses, args.loss});
  });
}

void cross_entropy_grad(const CrossEntropyGradArgs& args) {
  with_float_type(args.dtype, [&]<class T>() {
    for_rows(args.rows, args.classes,
             Gradient<T>{ClassScores<T>(args), args.grad, static_cast<T*>(args.grad_scores)});
  });
}

}  // namespace qg::cuda
