// Batch normalisation of x[rows, channels]: sum each block of rows, combine the blocks in double,
// then apply. Threads split rows, as the products on either side do.
#include "cpu/isa/kernels.h"
#include "cpu/isa/parallel.h"
#include "cpu/isa/vector_math.h"
#include "cpu/scratch.h"
#include "kernels/normalization.h"

namespace qg::cpu::QG_ISA {
namespace {

constexpr int64_t kBlockRows = 64, kStripChannels = 512, kGroupRows = 8;

// Calls `body(span, first_row, end_row)` over the array, a few rows at a time so that
// per-channel values stay in registers. One thread gets all groups of a block's strip, in order.
template <class T, class Body>
void for_groups(const BatchNormInputs& in, const Body& body) {
  const int64_t rows = in.rows, channels = in.channels;
  const int64_t strips = ceil_div(channels, kStripChannels);
  const int64_t cycles = rows * (channels + kLanes<T>) / 2;
  parallel_for(ceil_div(rows, kBlockRows) * strips, 1, cycles, [=](int64_t begin, int64_t end) {
    for (int64_t task = begin; task < end; ++task) {
      const int64_t top = task / strips * kBlockRows, left = task % strips * kStripChannels;
      for (int64_t row = top; row < lesser(top + kBlockRows, rows); row += kGroupRows)
        for_spans<T>(left, lesser(left + kStripChannels, channels), [&](auto at) QG_INLINE_LAMBDA {
          body(at, row, lesser(row + kGroupRows, rows));
        });
    }
  });
}

// For each block of rows and each channel, the sums of u and of u * v.
template <class T>
class BlockSums {
 public:
  // `terms(span, row, u, v)` sets u and v.
  template <class Terms>
  BlockSums(const BatchNormInputs& in, Terms terms)
      : blocks(ceil_div(in.rows, kBlockRows)),
        stride_(round_up(in.channels, 64 / sizeof(T))),
        scratch_(2 * blocks * stride_ * sizeof(T)) {
    for_groups<T>(in, [=, sums = scratch_.as<T>(), stride = stride_](auto at, int64_t row,
                                                                     int64_t end) QG_INLINE_LAMBDA {
      T* const first = sums + row / kBlockRows * 2 * stride + at.start;
      const bool fresh = row % kBlockRows == 0;
      Vec<T> sum = fresh ? Vec<T>{} : load(first),
             products = fresh ? Vec<T>{} : load(first + stride);
      for (Vec<T> u, v; row < end; ++row) {
        terms(at, row, u, v);
        sum += u;
        products += u * v;
      }
      store(first, sum);
      store(first + stride, products);
    });
  }

  const T* sums(int64_t block) const { return scratch_.as<T>() + 2 * block * stride_; }
  const T* products(int64_t block) const { return sums(block) + stride_; }

  // Calls `add(block, channel, first, second)` for every block, then `finish(channel, first,
  // second)`, where first and second are the channel's two totals.
  template <class Add, class Finish>
  void combine(int64_t channels, Add add, Finish finish) const {
    parallel_for(channels, 64, blocks * channels, [&](int64_t begin, int64_t end) {
      for (int64_t left = begin; left < end; left += kStripChannels) {
        const int64_t width = lesser(kStripChannels, end - left);
        double first[kStripChannels], second[kStripChannels];
        for (int64_t j = 0; j < width; ++j) first[j] = second[j] = 0;
        for (int64_t block = 0; block < blocks; ++block)
          for (int64_t j = 0; j < width; ++j) add(block, left + j, first[j], second[j]);
        for (int64_t j = 0; j < width; ++j) finish(left + j, first[j], second[j]);
      }
    });
  }

  const int64_t blocks;

 private:
  const int64_t stride_;
  const Scratch scratch_;
};

// Each block is measured from its own first row, and blocks from the batch's first row. That keeps
// a large mean from cancelling the variance, and makes a constant channel exact.
template <class T>
void measure_batch(const BatchNormArgs args) {
  const T* const x = static_cast<const T*>(args.x);
  const int64_t channels = args.channels;
  const BlockSums<T> blocks(args, [=](auto at, int64_t row, Vec<T>& u, Vec<T>& v) QG_INLINE_LAMBDA {
    u = v = at.load(x + row * channels) - at.load(x + (row & -kBlockRows) * channels);
  });
  blocks.combine(
      channels,
      [&](int64_t block, int64_t c, double& sum, double& squares) {
        const double rows = static_cast<double>(lesser(kBlockRows, args.rows - block * kBlockRows));
        const double shift = double{x[block * kBlockRows * channels + c]} - x[c];
        sum += blocks.sums(block)[c] + rows * shift;
        squares += blocks.products(block)[c] + shift * (2.0 * blocks.sums(block)[c] + rows * shift);
      },
      [&](int64_t c, double sum, double squares) {
        store_batch_statistics<T>(args, c, sum, squares);
      });
}

template <class T>
void forward(const BatchNormArgs args) {
  const int64_t channels = args.channels;
  if (args.training) {
    measure_batch<T>(args);
  } else {
    for (int64_t c = 0; c < channels; ++c) store_running_statistics<T>(args, c);
  }
  const T *x = static_cast<const T*>(args.x), *statistics = static_cast<const T*>(args.statistics);
  const T *weights = static_cast<const T*>(args.weight), *biases = static_cast<const T*>(args.bias);
  T* const out = static_cast<T*>(args.out);
  for_groups<T>(args, [=](auto at, int64_t row, int64_t end) QG_INLINE_LAMBDA {
    const Vec<T> mean = at.load(statistics), inverse = at.load(statistics + channels);
    const Vec<T> weight = at.load_or(weights, 1), bias = at.load_or(biases, 0);
    for (; row < end; ++row)
      at.store(out + row * channels,
               normalized(at.load(x + row * channels), mean, inverse) * weight + bias);
  });
}

template <class T>
void backward(const BatchNormGradArgs args) {
  const int64_t channels = args.channels;
  const T *x = static_cast<const T*>(args.x), *statistics = static_cast<const T*>(args.statistics);
  const T *grad = static_cast<const T*>(args.grad), *weights = static_cast<const T*>(args.weight);
  T *grad_weight = static_cast<T*>(args.grad_weight), *grad_bias = static_cast<T*>(args.grad_bias);
  const BlockSums<T> blocks(args, [=](auto at, int64_t row, Vec<T>& u, Vec<T>& v) QG_INLINE_LAMBDA {
    u = at.load(grad + row * channels);
    v = at.load(x + row * channels) - at.load(statistics);
  });
  blocks.combine(
      channels,
      [&](int64_t block, int64_t c, double& sum, double& products) {
        sum += blocks.sums(block)[c];
        products += blocks.products(block)[c];
      },
      [&](int64_t c, double sum, double products) {
        store_parameter_grads<T>(args, c, sum, products);
      });
  T* const grad_x = static_cast<T*>(args.grad_x);
  if (!grad_x) return;
  const T per_row = 1 / static_cast<T>(args.rows);
  for_groups<T>(
      args, [=, training = args.training](auto at, int64_t row, int64_t end) QG_INLINE_LAMBDA {
        const Vec<T> mean = at.load(statistics), inverse = at.load(statistics + channels);
        const Vec<T> scale = inverse * at.load_or(weights, 1);
        const Vec<T> mean_grad = at.load(grad_bias) * per_row;
        const Vec<T> mean_projection = at.load(grad_weight) * per_row;
        for (; row < end; ++row) {
          const Vec<T> g = at.load(grad + row * channels);
          const Vec<T> unit = normalized(at.load(x + row * channels), mean, inverse);
          at.store(grad_x + row * channels,
                   training ? normalization_grad(g, unit, mean_grad, mean_projection, scale)
                            : g * scale);
        }
      });
}

}  // namespace

void batch_norm(const BatchNormArgs& args) {
  with_float_type(args.dtype, [&]<class T>() { forward<T>(args); });
}

void batch_norm_grad(const BatchNormGradArgs& args) {
  with_float_type(args.dtype, [&]<class T>() { backward<T>(args); });
}

}  // namespace qg::cpu::QG_ISA
