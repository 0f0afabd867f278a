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

template <class T>
QG_INLINE void update_running_statistics(const BatchNormArgs& args, int64_t channel, double mean,
                                         double variance) {
  const double rows = static_cast<double>(args.rows);
  T& running_mean = static_cast<T*>(args.running_mean)[channel];
  T& running_var = static_cast<T*>(args.running_var)[channel];
  const double keep = 1 - args.momentum;
  running_mean = static_cast<T>(keep * running_mean + args.momentum * mean);
  running_var = static_cast<T>(keep * running_var + args.momentum * rows / (rows - 1) * variance);
}

}  // namespace qg
