// Chooses how to multiply from a cost model of the shape and layout. Neither timing nor the thread
// count enters the choice, so results are repeatable.
#include "cpu/isa/gemm.h"

#include "cpu/float_mode.h"
#include "cpu/isa/kernels.h"
#include "cpu/isa/parallel.h"
#include "cpu/isa/transpose.h"
#include "cpu/scratch.h"

namespace qg::cpu::QG_ISA {
namespace {

// Costs are in cycles, at two vector multiply-adds a cycle.
template <class T>
struct Costs {
  static constexpr double lanes = kLanes<T>;
  static constexpr double kTransposeElement = 3 / lanes, kSumAcrossLanes = 1.6, kSetUp = 100;

  static double vectors(int64_t count) { return static_cast<double>(ceil_div(count, kLanes<T>)); }
  static double transposing(int64_t rows, int64_t columns) {
    return kSetUp + kTransposeElement * vectors(rows) * vectors(columns) * lanes * lanes;
  }

  static double outer(const Product<T>& p) {
    // Tiles of one vector, or of few rows, wait for loads.
    const double row_step = at_least(vectors(p.n) / 2, 0.65);
    const double rows = at_least(static_cast<double>(p.m), 2.0);
    return rows * row_step * (p.k + 4) + (p.b.column_stride == 1 ? 0 : transposing(p.k, p.n));
  }

  static double dot(const Product<T>& p) {
    return static_cast<double>(p.m * round_up(p.n, 4)) * (0.54 * vectors(p.k) + kSumAcrossLanes) +
           (p.a.column_stride == 1 ? 0 : 2 * transposing(p.m, p.k)) +
           (p.b.row_stride == 1 ? 0 : 2 * transposing(p.k, p.n));
  }
};

template <class T>
Product<T> transposed(const Product<T>& p, T* c) {
  return {p.n, p.m, p.k, p.b.transposed(), p.a.transposed(), nullptr, c};
}

template <class T>
void add_bias(const Product<T>& p, int64_t top, int64_t bottom) {
  for (int64_t i = top; p.bias && i < bottom; ++i)
    for (int64_t j = 0; j < p.n; ++j) p.c[i * p.n + j] += p.bias[j];
}

// Computes c.T = b.T @ a.T, so that vectors run along m.
template <class T>
void multiply_transposed(const Product<T>& p, int threads) {
  const Scratch result(p.m * p.n * sizeof(T));
  multiply_by_outer_products(transposed(p, result.as<T>()), threads);
  parallel_for(p.m, kLanes<T>, threads > 1 ? p.m * p.n / 2 : 0, [&](int64_t top, int64_t bottom) {
    transpose(result.as<T>() + top, p.m, p.n, bottom - top, p.c + top * p.n, p.n);
    add_bias(p, top, bottom);
  });
}

// Copies whichever operand does not have k contiguous.
template <class T>
void multiply_along_k(Product<T> p, int threads) {
  if (p.a.column_stride == 1 && p.b.row_stride == 1) return multiply_by_dot_products(p, threads);
  const bool copies_a = p.a.column_stride != 1;
  const int64_t count = copies_a ? p.m : p.n, stride = round_up(p.k, kLanes<T>);
  const Matrix<T> source = copies_a ? p.a.transposed() : p.b;
  const Scratch copy(count * stride * sizeof(T));
  transpose(source.data, source.row_stride, p.k, count, copy.as<T>(), stride);
  (copies_a ? p.a : p.b) =
      copies_a ? Matrix<T>{copy.as<T>(), stride, 1} : Matrix<T>{copy.as<T>(), 1, stride};
  multiply_along_k(p, threads);
}

template <class T>
void multiply_whole(const Product<T>& p, bool threaded) {
  using C = Costs<T>;
  const double outer = C::outer(p), dot = C::dot(p);
  const double swapped = 1.03 * C::outer(transposed<T>(p, nullptr)) + 2 * C::transposing(p.m, p.n);
  const double least = at_most(at_most(outer, dot), swapped);
  const double traffic = static_cast<double>(p.m * p.k + p.k * p.n + p.m * p.n) / 8;
  const int threads = threaded ? threads_for(static_cast<int64_t>(at_least(least, traffic))) : 1;
  if (least == outer) return multiply_by_outer_products(p, threads);
  if (least == swapped) return multiply_transposed(p, threads);
  if (p.n > 1 || p.m < 4) return multiply_along_k(p, threads);
  // A dot tile is four columns wide, and a one-column result is its own transpose.
  multiply_along_k(transposed(p, p.c), threads);
  add_bias(p, 0, p.m);
}

// A small result has too few tiles to share out, so a long k is cut instead. That also keeps the
// rounding error of very long sums small.
template <class T>
void multiply(const Product<T>& p, bool threaded) {
  constexpr int64_t kMaxResult = 64 * 64, kMinDepth = 1024;
  const int64_t size = p.m * p.n;
  if (size > kMaxResult || p.k < 2 * kMinDepth) return multiply_whole(p, threaded);
  const int64_t parts = lesser(p.k / kMinDepth / 2 * 2, (1 << 18) / size),
                stride = round_up(size, 16);
  const Scratch partials(parts * stride * sizeof(T));
  const int64_t cycles = p.k * (size / 32 + (p.m + p.n) / 4 + 1);
  parallel_for(parts, 1, threaded ? cycles : 0, [&](int64_t begin, int64_t end) {
    for (int64_t part = begin; part < end; ++part) {
      const int64_t front = cut(p.k, 16, parts, part),
                    depth = cut(p.k, 16, parts, part + 1) - front;
      multiply_whole<T>({p.m, p.n, depth, p.a.from(0, front), p.b.from(front, 0),
                         part == 0 ? p.bias : nullptr, partials.as<T>() + part * stride},
                        false);
    }
  });
  double totals[kMaxResult];
  for (int64_t i = 0; i < size; ++i) totals[i] = 0;
  for (int64_t part = 0; part < parts; ++part)
    for (int64_t i = 0; i < size; ++i) totals[i] += partials.as<T>()[part * stride + i];
  for (int64_t i = 0; i < size; ++i) p.c[i] = static_cast<T>(totals[i]);
}

template <class T>
void multiply_integers(const Product<T>& p, bool threaded) {
  parallel_for(p.m, 1, threaded ? p.m * p.n * p.k : 0, [p](int64_t top, int64_t bottom) {
    for (int64_t i = top; i < bottom; ++i) {
      T* const row = p.c + i * p.n;
      for (int64_t j = 0; j < p.n; ++j) row[j] = 0;
      for (int64_t l = 0; l < p.k; ++l)
        for (int64_t j = 0; j < p.n; ++j) row[j] += *p.a.at(i, l) * *p.b.at(l, j);
    }
    add_bias(p, top, bottom);
  });
}

template <class T>
void multiply_batch(const GemmArgs& args) {
  const auto multiply_one = [&](int64_t i, bool threaded) {
    const auto matrix = [i](const MatrixOperand& operand) {
      return Matrix<T>{static_cast<const T*>(operand.data) + i * operand.batch_stride,
                       operand.row_stride, operand.column_stride};
    };
    const Product<T> product = {args.m,
                                args.n,
                                args.k,
                                matrix(args.a),
                                matrix(args.b),
                                static_cast<const T*>(args.bias),
                                static_cast<T*>(args.c) + i * args.m * args.n};
    if constexpr (std::is_floating_point_v<T>) {
      multiply(product, threaded);
    } else {
      multiply_integers(product, threaded);
    }
  };
  const int64_t cycles_each = 100 + args.m * ceil_div(args.n, kLanes<T>) * args.k / 2;
  const bool shares_batch = args.batch >= 4 * threads_for(cycles_each);
  parallel_for(args.batch, 1, shares_batch ? args.batch * cycles_each : 0,
               [&](int64_t begin, int64_t end) {
                 for (int64_t i = begin; i < end; ++i) multiply_one(i, !shares_batch);
               });
}

}  // namespace

void gemm(const GemmArgs& args) {
  const FlushSubnormals flush;
  with_number_type(args.dtype, [&]<class T>() { multiply_batch<T>(args); });
}

}  // namespace qg::cpu::QG_ISA
