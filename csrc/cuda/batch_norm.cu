// Batch normalisation of x[rows, channels]: one reduction over the rows, then one pass to apply.
#include "cuda/kernels.h"
#include "cuda/reduce.cuh"
#include "kernels/normalization.h"

namespace qg::cuda {
namespace {

template <class T>
QG_DEVICE T at(const void* array, int64_t i) {
  return static_cast<const T*>(array)[i];
}

// Measured from the first row, which keeps a large mean from cancelling the variance.
template <class T>
struct Moments : TwoSums {
  QG_DEVICE Accumulator load(int64_t offset, int64_t, int64_t channel) const {
    const double distance = double{at<T>(args.x, offset)} - at<T>(args.x, channel);
    return {distance, distance * distance};
  }
  QG_DEVICE void finish(int64_t channel, Accumulator total) const {
    store_batch_statistics<T>(args, channel, total.first, total.second, !*fault_pending);
  }

  BatchNormArgs args;
  const int* fault_pending;
};

template <class T>
struct RunningStatistics {
  QG_DEVICE void operator()(int64_t channel) const { store_running_statistics<T>(args, channel); }
  BatchNormArgs args;
};

// One pack of a row, with its channels' statistics.
template <class T>
struct Piece {
  QG_DEVICE Piece(const BatchNormInputs& in, int64_t pack) : place(pack, in.channels) {
    x = elements(in.x);
    mean = per_channel(in.statistics, 0);
    inverse = per_channel(static_cast<const T*>(in.statistics) + in.channels, 0);
    weight = per_channel(in.weight, 1);
  }

  QG_DEVICE Pack<T> elements(const void* array) const {
    return load_pack(static_cast<const T*>(array) + place.offset, place.available);
  }
  QG_DEVICE Pack<T> per_channel(const void* optional, T fallback) const {
    return optional ? load_pack(static_cast<const T*>(optional) + place.column, place.available)
                    : pack_of(fallback);
  }
  QG_DEVICE T unit(int i) const {
    return normalized(x.values[i], mean.values[i], inverse.values[i]);
  }

  RowPack<T> place;
  Pack<T> x, mean, inverse, weight;
};

template <class T>
struct Normalize {
  QG_DEVICE void operator()(int64_t pack) const {
    const Piece<T> piece(args, pack);
    Pack<T> result = piece.per_channel(args.bias, 0);
#pragma unroll
    for (int i = 0; i < Pack<T>::size; ++i)
      result.values[i] += piece.unit(i) * piece.weight.values[i];
    store_pack(static_cast<T*>(args.out) + piece.place.offset, piece.place.available, result);
  }
  BatchNormArgs args;
};

template <class T>
struct ParameterGradients : TwoSums {
  QG_DEVICE Accumulator load(int64_t offset, int64_t, int64_t channel) const {
    const T grad = at<T>(args.grad, offset);
    return {grad, grad * (at<T>(args.x, offset) - at<T>(args.statistics, channel))};
  }
  QG_DEVICE void finish(int64_t channel, Accumulator total) const {
    store_parameter_grads<T>(args, channel, total.first, total.second);
  }
  BatchNormGradArgs args;
};

template <class T>
struct InputGradient {
  QG_DEVICE void operator()(int64_t pack) const {
    const Piece<T> piece(args, pack);
    const Pack<T> sums = piece.per_channel(args.grad_bias, 0),
                  projections = piece.per_channel(args.grad_weight, 0);
    Pack<T> result = piece.elements(args.grad);
#pragma unroll
    for (int i = 0; i < Pack<T>::size; ++i) {
      const T scale = piece.inverse.values[i] * piece.weight.values[i];
      result.values[i] = args.training ? normalization_grad(result.values[i], piece.unit(i),
                                                            sums.values[i] * per_row,
                                                            projections.values[i] * per_row, scale)
                                       : result.values[i] * scale;
    }
    store_pack(static_cast<T*>(args.grad_x) + piece.place.offset, piece.place.available, result);
  }
  BatchNormGradArgs args;
  T per_row;
};

template <class T>
int64_t pack_count(const BatchNormInputs& in) {
  return in.rows * RowPack<T>::per_row(in.channels);
}

}  // namespace

void batch_norm(const BatchNormArgs& args) {
  with_float_type(args.dtype, [&]<class T>() {
    if (args.training) {
      reduce_axis({1, args.rows, args.channels}, Moments<T>{{}, args, context().fault_pending});
    } else {
      for_each(args.channels, RunningStatistics<T>{args});
    }
    for_each(pack_count<T>(args), Normalize<T>{args});
  });
}

void batch_norm_grad(const BatchNormGradArgs& args) {
  with_float_type(args.dtype, [&]<class T>() {
    reduce_axis({1, args.rows, args.channels}, ParameterGradients<T>{{}, args});
    if (args.grad_x)
      for_each(pack_count<T>(args), InputGradient<T>{args, 1 / static_cast<T>(args.rows)});
  });
}

}  // namespace qg::cuda
