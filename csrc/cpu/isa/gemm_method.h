// Chooses how to multiply from a cost model of the shape and layout. Neither timing nor the thread
// count enters the choice, and a method sums in the same order for any block of the result.
#pragma once

#include "cpu/isa/gemm.h"
#include "cpu/isa/transpose.h"
#include "cpu/scratch.h"

namespace qg::cpu::QG_ISA {

template <class T>
class Method {
 public:
  explicit Method(const Product<T>& whole) {
    const double outer = outer_cost(whole), dot = dot_cost(whole);
    const double swapped =
        1.03 * outer_cost(transposed(whole)) + 2 * transposing_cost(whole.m, whole.n);
    const double least = at_most(at_most(outer, dot), swapped);
    kind_ = least == outer ? Kind::Outer : least == swapped ? Kind::SwappedOuter : Kind::Dot;
    depth_ = outer_product_depth(kind_ == Kind::SwappedOuter ? transposed(whole) : whole);
    cycles_ = static_cast<int64_t>(least);
  }

  int64_t cycles() const { return cycles_; }

  // The multiples at which the result can be cut without leaving lanes or tile rows idle.
  int64_t row_grain() const { return kind_ == Kind::SwappedOuter ? kLanes<T> : 4; }
  int64_t column_grain() const { return kind_ == Kind::Outer ? kLanes<T> : 4; }

  void run(const Product<T>& block) const {
    if (kind_ == Kind::Outer) return multiply_by_outer_products(block, depth_);
    if (kind_ == Kind::Dot) return multiply_along_k(block);
    multiply_swapped(block);
  }

 private:
  enum class Kind { Outer, SwappedOuter, Dot };

  // Costs are in cycles, at two vector multiply-adds a cycle.
  static double vectors(int64_t count) { return static_cast<double>(ceil_div(count, kLanes<T>)); }
  static double transposing_cost(int64_t rows, int64_t columns) {
    // A large operand comes from beyond the level-2 cache, with no arithmetic to hide the wait.
    const double per_element = 3.0 / kLanes<T> + (rows * columns > 1 << 15 ? 0.3 : 0);
    return 100 + per_element * vectors(rows) * vectors(columns) * kLanes<T> * kLanes<T>;
  }

  static double outer_cost(const Product<T>& p) {
    // Tiles of one vector, or of one row, wait for loads.
    const double row_step = at_least(vectors(p.n) / 2, 0.65);
    return static_cast<double>(greater(p.m, 2) * (p.k + 4)) * row_step +
           (p.b.column_stride == 1 ? 0 : transposing_cost(p.k, p.n));
  }

  static double dot_cost(const Product<T>& p) {
    constexpr double kSumAcrossLanes = 1.8;
    const int64_t results = p.n == 1 ? p.m : p.m * round_up(p.n, 4);
    return static_cast<double>(results) * (0.54 * vectors(p.k) + kSumAcrossLanes) +
           (p.a.column_stride == 1 ? 0 : 2 * transposing_cost(p.m, p.k)) +
           (p.b.row_stride == 1 ? 0 : 2 * transposing_cost(p.k, p.n));
  }

  static Product<T> transposed(const Product<T>& p, T* c = nullptr, int64_t c_row_stride = 0) {
    return {p.n, p.m, p.k, p.b.transposed(), p.a.transposed(), nullptr, c, c_row_stride};
  }

  // Computes c.T = b.T @ a.T, so that vectors run along m.
  void multiply_swapped(const Product<T>& p) const {
    const int64_t stride = round_up(p.m, kLanes<T>);
    const Scratch result(p.n * stride * sizeof(T));
    multiply_by_outer_products(transposed(p, result.as<T>(), stride), depth_);
    transpose(result.as<T>(), stride, p.n, p.m, p.c, p.c_row_stride);
    add_bias(p);
  }

  // First copies whichever operand does not have k contiguous.
  static void multiply_along_k(Product<T> p) {
    if (p.a.column_stride != 1 || p.b.row_stride != 1) {
      const bool copies_a = p.a.column_stride != 1;
      const int64_t count = copies_a ? p.m : p.n, stride = round_up(p.k, kLanes<T>);
      const Matrix<T> source = copies_a ? p.a.transposed() : p.b;
      const Scratch copy(count * stride * sizeof(T));
      transpose(source.data, source.row_stride, p.k, count, copy.as<T>(), stride);
      const Matrix<T> rows = {copy.as<T>(), stride, 1};
      (copies_a ? p.a : p.b) = copies_a ? rows : rows.transposed();
      return multiply_along_k(p);
    }
    if (p.c_row_stride > 1) return multiply_by_dot_products(p);
    // A dot tile is four columns wide, and a one-column result is its own transpose.
    multiply_by_dot_products(transposed(p, p.c, p.m));
    add_bias(p);
  }

  static void add_bias(const Product<T>& p) {
    for (int64_t i = 0; p.bias && i < p.m; ++i)
      for (int64_t j = 0; j < p.n; ++j) p.c[i * p.c_row_stride + j] += p.bias[j];
  }

  Kind kind_;
  int64_t depth_, cycles_;
};

}  // namespace qg::cpu::QG_ISA
