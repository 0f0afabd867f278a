// Reductions. Long axes are cut into chunks by shape alone, so every thread count gives the same
// bits. The loops keep independent accumulators, which the compiler turns into vectors.
#include "cpu/isa/kernels.h"
#include "cpu/isa/parallel.h"
#include "cpu/scratch.h"
#include "kernels/reducers.h"

namespace qg::cpu::QG_ISA {
namespace {

constexpr int64_t kChunkElements = 16384, kMinChunkRows = 64, kStripColumns = 1024;

template <class R, int width, class T, class A = typename R::Accumulator>
QG_INLINE A reduce_groups(const T* values, int64_t groups) {
  A partial[width];
  for (int j = 0; j < width; ++j) partial[j] = values[j];
  for (int64_t i = 1; i < groups; ++i) {
#pragma GCC unroll 1
    for (int j = 0; j < width; ++j) partial[j] = R::combine(partial[j], values[i * width + j]);
  }
  QG_UNROLL
  for (int half = width / 2; half > 0; half /= 2) {
#pragma GCC unroll 1
    for (int j = 0; j < half; ++j) partial[j] = R::combine(partial[j], partial[j + half]);
  }
  return partial[0];
}

// The commonest reduction, with the widening spelled out so that the sums stay in registers.
template <class T>
QG_INLINE double sum_floats(const T* values, int64_t count) {
  constexpr int lanes = kLanes<double>, chains = 4;
  typedef T Narrow __attribute__((vector_size(lanes * sizeof(T)), aligned(alignof(T))));
  const auto widened = [&](int64_t i) QG_INLINE_LAMBDA {
    const Narrow narrow = *reinterpret_cast<const Narrow*>(values + i);
#if defined(__AVX512F__)
    if constexpr (sizeof(T) == 4) return (Vec<double>)_mm512_maskz_cvtps_pd(-1, narrow);
#elif defined(__AVX2__)
    if constexpr (sizeof(T) == 4) return (Vec<double>)_mm256_cvtps_pd(narrow);
#endif
    return __builtin_convertvector(narrow, Vec<double>);
  };
  Vec<double> sums[chains] = {};
  int64_t i = 0;
  for (; i + chains * lanes <= count; i += chains * lanes) {
    QG_UNROLL
    for (int chain = 0; chain < chains; ++chain) sums[chain] += widened(i + chain * lanes);
  }
  for (; i + lanes <= count; i += lanes) sums[0] += widened(i);
  double rest = 0;
  for (; i < count; ++i) rest += values[i];
  return count < lanes ? rest : rest + lane_sum<double>((sums[0] + sums[1]) + (sums[2] + sums[3]));
}

template <class R, class T, class A = typename R::Accumulator>
QG_INLINE A reduce_run(const T* values, int64_t count) {
  if constexpr (std::is_floating_point_v<T> && std::is_same_v<R, reducer::Sum<typename R::Input>>)
    return sum_floats(values, count);
  A total = R::identity;
  int64_t done = 0;
  if (count >= 256) {
    total = reduce_groups<R, 64>(values, count / 64);
    done = count / 64 * 64;
  }
  if (count - done >= 16) {
    total = R::combine(total, reduce_groups<R, 16>(values + done, (count - done) / 16));
    done = count / 16 * 16;
  }
  for (; done < count; ++done) total = R::combine(total, values[done]);
  return total;
}

template <class R, class T, class A>
void reduce_columns(const T* values, int64_t stride, int64_t rows, int64_t columns,
                    A* __restrict totals) {
  for (int64_t j = 0; j < columns; ++j) totals[j] = R::identity;
  int64_t i = 0;
  for (; i + 8 <= rows; i += 8, values += 8 * stride) {
    for (int64_t j = 0; j < columns; ++j) {
      const auto pair = [&](int r) {
        return R::combine(values[r * stride + j], values[(r + 1) * stride + j]);
      };
      totals[j] = R::combine(
          totals[j], R::combine(R::combine(pair(0), pair(2)), R::combine(pair(4), pair(6))));
    }
  }
  for (; i < rows; ++i, values += stride)
    for (int64_t j = 0; j < columns; ++j) totals[j] = R::combine(totals[j], values[j]);
}

// out[outer, chunk, inner] = finish(the reduction of that chunk of `chunk_length` rows).
template <class R, class T, class Out, class Finish>
void reduce_chunks(const Axis axis, int64_t chunk_length, const T* in, Out* out, Finish finish) {
  const int64_t chunks = greater(ceil_div(axis.length, chunk_length), 1);
  const int64_t strips = ceil_div(axis.inner, kStripColumns);
  const int64_t cycles = axis.outer * (axis.length + 8) * axis.inner / 4;
  parallel_for(axis.outer * chunks * strips, 1, cycles, [=](int64_t begin, int64_t end) {
    if (axis.inner == 1 && chunks == 1) {
      for (int64_t i = begin; i < end; ++i)
        out[i] = finish(reduce_run<R>(in + i * axis.length, axis.length));
      return;
    }
    for (int64_t task = begin; task < end; ++task) {
      const int64_t piece = task / strips, column = task % strips * kStripColumns;
      const int64_t row = piece % chunks * chunk_length;
      const int64_t rows = lesser(chunk_length, axis.length - row);
      const int64_t columns = lesser(kStripColumns, axis.inner - column);
      const T* const source = in + (piece / chunks * axis.length + row) * axis.inner + column;
      alignas(64) typename R::Accumulator totals[kStripColumns];
      if (axis.inner == 1) {
        totals[0] = reduce_run<R>(source, rows);
      } else {
        reduce_columns<R>(source, axis.inner, rows, columns, totals);
      }
      for (int64_t j = 0; j < columns; ++j)
        out[piece * axis.inner + column + j] = finish(totals[j]);
    }
  });
}

template <class R, class T = typename R::Input>
void reduce_values(const ReduceArgs& args, typename R::Output* out) {
  using A = typename R::Accumulator;
  const T* const in = static_cast<const T*>(args.in);
  const auto finish = [divisor = args.divisor](A total) {
    return divisor == 1 ? finished<R>(total, 1) : finished<R>(total, divisor);
  };
  const int64_t chunk_length =
      args.inner == 1 ? kChunkElements : greater(kMinChunkRows, kChunkElements / 4 / args.inner);
  if (args.length <= chunk_length) return reduce_chunks<R>(args, chunk_length, in, out, finish);
  const Axis second = {args.outer, ceil_div(args.length, chunk_length), args.inner};
  const Scratch partials(second.outer * second.length * second.inner * sizeof(A));
  reduce_chunks<R>(args, chunk_length, in, partials.as<A>(), [](A total) { return total; });
  reduce_chunks<R>(second, second.length, partials.as<A>(), out, finish);
}

// The first position along the axis that holds each extreme.
template <class T>
void locate(const Axis axis, const T* in, const T* extremes, int64_t* __restrict positions) {
  const int64_t cycles = axis.outer * axis.length * axis.inner;
  parallel_for(axis.outer, 1, cycles, [=](int64_t begin, int64_t end) {
    for (int64_t o = begin; o < end; ++o) {
      const T* const plane = in + o * axis.length * axis.inner;
      if (axis.inner == 1) {
        int64_t first = axis.length - 1;
        for (int64_t i = 0; i < axis.length; ++i)
          first = lesser(first, is_extreme(plane[i], extremes[o]) ? i : axis.length);
        positions[o] = first;
        continue;
      }
      int64_t* const found = positions + o * axis.inner;
      const T* const wanted = extremes + o * axis.inner;
      for (int64_t j = 0; j < axis.inner; ++j) found[j] = 0;
      for (int64_t i = axis.length - 1; i >= 0; --i) {
        const T* const row = plane + i * axis.inner;
        for (int64_t j = 0; j < axis.inner; ++j)
          found[j] = is_extreme(row[j], wanted[j]) ? i : found[j];
      }
    }
  });
}

}  // namespace

void reduce(const ReduceArgs& args) {
  with_reducer(args.reduction, args.dtype, [&]<class R>() {
    using Output = typename R::Output;
    if (args.reduction < Reduction::ArgMax)
      return reduce_values<R>(args, static_cast<Output*>(args.out));
    const Scratch extremes(args.outer * args.inner * sizeof(Output));
    reduce_values<R>(args, extremes.as<Output>());
    locate(args, static_cast<const Output*>(args.in), extremes.as<Output>(),
           static_cast<int64_t*>(args.out));
  });
}

}  // namespace qg::cpu::QG_ISA
