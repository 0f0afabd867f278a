// The register tile of the outer-product GEMM.
#pragma once

#include "cpu/isa/simd.h"

namespace qg::cpu::QG_ISA {

// A tile needs rows * vectors accumulators, `vectors` registers for b and one for a. With 32
// registers that allows 6 x 4 or 8 x 3, and with 16 it allows 6 x 2 or 8 x 1. Eight independent
// accumulators already hide the latency of two multiply-add units.
inline constexpr int kMaxTileRows = 8;
inline constexpr int kMaxTileVectors = kRegisters / 8;
constexpr int tile_rows_for(int vectors) { return vectors == kMaxTileVectors ? 6 : kMaxTileRows; }

template <class T>
struct TileArgs {
  const T* a;
  int64_t a_row_stride, a_step;  // a step is one of k
  const T* b;
  int64_t b_step;
  T* c;
  int64_t c_row_stride;
  int64_t depth;
  const T* addend;  // optional: the bias, or c itself
  int64_t addend_row_stride;
  int last_lanes;  // of a ragged tile's last vector
};

template <class T, int rows, int vectors, bool ragged>
void multiply_tile(const TileArgs<T>& tile) {
  const Span<T, ragged> last = {(vectors - 1) * kLanes<T>, tile.last_lanes};
  const auto load_vector = [&](const T* row, int v) QG_INLINE_LAMBDA {
    return v == vectors - 1 ? last.load(row) : load(row + v * kLanes<T>);
  };
  Vec<T> sums[rows][vectors];
  QG_UNROLL
  for (int r = 0; r < rows; ++r) {
    QG_UNROLL
    for (int v = 0; v < vectors; ++v) sums[r][v] = Vec<T>{};
  }

  const T *a = tile.a, *b = tile.b;
  const int64_t a_row_stride = tile.a_row_stride, a_step = tile.a_step, b_step = tile.b_step;
  int64_t steps = tile.depth;
  do {
    Vec<T> row_of_b[vectors];
    QG_UNROLL
    for (int v = 0; v < vectors; ++v) row_of_b[v] = load_vector(b, v);
    QG_UNROLL
    for (int r = 0; r < rows; ++r) {
      const Vec<T> factor = splat(a[r * a_row_stride]);
      QG_UNROLL
      for (int v = 0; v < vectors; ++v) sums[r][v] += factor * row_of_b[v];
    }
    a += a_step;
    b += b_step;
  } while (--steps);

  if (const T* addend = tile.addend) {
    QG_UNROLL
    for (int r = 0; r < rows; ++r, addend += tile.addend_row_stride) {
      QG_UNROLL
      for (int v = 0; v < vectors; ++v) sums[r][v] += load_vector(addend, v);
    }
  }
  T* c = tile.c;
  const int64_t c_row_stride = tile.c_row_stride;
  QG_UNROLL
  for (int r = 0; r < rows; ++r, c += c_row_stride) {
    QG_UNROLL
    for (int v = 0; v < vectors - 1; ++v) store(c + v * kLanes<T>, sums[r][v]);
    last.store(c, sums[r][vectors - 1]);
  }
}

template <class T>
using TileKernel = void (*)(const TileArgs<T>&);

template <class T>
QG_INLINE TileKernel<T> tile_kernel(int rows, int vectors, bool ragged) {
  return [&]<int... i>(std::integer_sequence<int, i...>) QG_INLINE_LAMBDA {
    constexpr auto pick = []<int index>() -> TileKernel<T> {
      constexpr int r = index / 2 % kMaxTileRows + 1, v = index / 2 / kMaxTileRows + 1;
      if constexpr (r <= tile_rows_for(v)) return multiply_tile<T, r, v, index % 2>;
      return nullptr;
    };
    static constexpr TileKernel<T> kernels[] = {pick.template operator()<i>()...};
    return kernels[((vectors - 1) * kMaxTileRows + rows - 1) * 2 + ragged];
  }(std::make_integer_sequence<int, 2 * kMaxTileRows * kMaxTileVectors>());
}

}  // namespace qg::cpu::QG_ISA
