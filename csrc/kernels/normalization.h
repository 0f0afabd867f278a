// Batch normalisation's arithmetic.
#pragma once

#include <cmath>

#include "kernels/args.h"

namespace qg {

template <class V>
QG_INLINE V normalized(V x, V mean, V inverse_deviation) {
  return (x - mean) * inverse_deviation;
}

// `mean_grad` and `mean_projection` are the batch's means of grad and of grad * normalized.
template <class V>
QG_INLINE V normalization_grad(V grad, V normalized, V mean_grad, V mean_projection, V scale) {
  return (grad - mean_grad - normalized * mean_projection) * scale;
}

template <class T>
QG_INLINE void store_statistics(const BatchNormArgs& args, int64_t channel, double mean,
                                double variance) {
  T* const statistics = static_cast<T*>(args.statistics);
  statistics[channel] = static_cast<T>(mean);
  statistics[args.channels + channel] = static_cast<T>(1 / std::sqrt(variance + args.eps));
}

// For evaluation.
template <class T>
QG_INLINE void store_running_statistics(const BatchNormArgs& args, int64_t channel) {
  store_statistics<T>(args, channel, static_cast<const T*>(args.running_mean)[channel],
                      static_cast<const T*>(args.running_var)[channel]);
}

// From the sums of the distances from the first row, and of their squares.
template <class T>
QG_INLINE void store_batch_statistics(const BatchNormArgs& args, int64_t channel, double sum,
                                      double squares, bool may_update = true) {
  const double rows = static_cast<double>(args.rows), per_row = 1 / rows, offset = sum * per_row;
  const double mean = static_cast<const T*>(args.x)[channel] + offset;
  const double variance = at_least(squares * per_row - offset * offset, 0.0);
  store_statistics<T>(args, channel, mean, variance);
  if (!args.running_mean || !may_update) return;
  T& running_mean = static_cast<T*>(args.running_mean)[channel];
  T& running_var = static_cast<T*>(args.running_var)[channel];
  const double keep = 1 - args.momentum;
  running_mean = static_cast<T>(keep * running_mean + args.momentum * mean);
  running_var = static_cast<T>(keep * running_var + args.momentum * rows / (rows - 1) * variance);
}

// From the sums of grad and of grad * (x - mean).
template <class T>
QG_INLINE void store_parameter_grads(const BatchNormGradArgs& args, int64_t channel, double sum,
                                     double products) {
  const T inverse_deviation = static_cast<const T*>(args.statistics)[args.channels + channel];
  static_cast<T*>(args.grad_bias)[channel] = static_cast<T>(sum);
  static_cast<T*>(args.grad_weight)[channel] = static_cast<T>(products * inverse_deviation);
}

}  // namespace qg
