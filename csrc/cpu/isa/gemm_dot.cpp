// GEMM as tiles of dot products, which suits x @ W.T with few rows or few outputs.
#include "cpu/isa/gemm.h"

namespace qg::cpu::QG_ISA {
namespace {

// rows * 4 accumulators, `rows` registers for a and one for b.
constexpr int kTileRows = kRegisters == 32 ? 4 : 3, kTileColumns = 4;

// Rows [top, top + rows) by columns [left, right) of the product.
template <class T, int rows>
void multiply_strip(const Product<T>& product, bool adds_to_c, int64_t top, int64_t left,
                    int64_t right) {
  const Product<T> p = product;
  constexpr int lanes = kLanes<T>, squares = (rows * kTileColumns + lanes - 1) / lanes;
  for (; left < right; left += kTileColumns) {
    const int columns = static_cast<int>(lesser(kTileColumns, right - left));
    const T* b[kTileColumns];
    QG_UNROLL
    for (int j = 0; j < kTileColumns; ++j) b[j] = p.b.at(0, left + lesser(j, columns - 1));

    Vec<T> sums[squares * lanes];
    QG_UNROLL
    for (int i = 0; i < squares * lanes; ++i) sums[i] = Vec<T>{};
    for_spans<T>(0, p.k, [&](auto at) QG_INLINE_LAMBDA {
      Vec<T> a[rows];
      QG_UNROLL
      for (int i = 0; i < rows; ++i) a[i] = in_register(at.load(p.a.at(top + i, 0)));
      QG_UNROLL
      for (int j = 0; j < kTileColumns; ++j) {
        const Vec<T> column = in_register(at.load(b[j]));
        QG_UNROLL
        for (int i = 0; i < rows; ++i) sums[i * kTileColumns + j] += a[i] * column;
      }
    });

    alignas(64) T results[squares * lanes];
    QG_UNROLL
    for (int s = 0; s < squares; ++s) store(results + s * lanes, lane_sums<T>(sums + s * lanes));
    T* const c = p.c + top * p.c_row_stride + left;
    if (columns == kTileColumns) {
      typedef T Row __attribute__((vector_size(kTileColumns * sizeof(T))));
      Row bias{}, row;
      if (p.bias) std::memcpy(&bias, p.bias + left, sizeof bias);
      QG_UNROLL
      for (int i = 0; i < rows; ++i) {
        std::memcpy(&row, results + i * kTileColumns, sizeof row);
        if (adds_to_c) std::memcpy(&bias, c + i * p.c_row_stride, sizeof bias);
        row += bias;
        std::memcpy(c + i * p.c_row_stride, &row, sizeof row);
      }
      continue;
    }
    for (int i = 0; i < rows; ++i)
      for (int j = 0; j < columns; ++j)
        c[i * p.c_row_stride + j] =
            results[i * kTileColumns + j] + (adds_to_c ? c[i * p.c_row_stride + j]
                                             : p.bias  ? p.bias[left + j]
                                                       : 0);
  }
}

template <class T>
void multiply_slab(const Product<T>& p, bool adds_to_c) {
  constexpr decltype(&multiply_strip<T, 1>) strips[] = {multiply_strip<T, 1>, multiply_strip<T, 2>,
                                                        multiply_strip<T, 3>,
                                                        multiply_strip<T, kTileRows>};
  // A block of b's columns stays in the level-1 cache while the rows pass by, and a band of a's
  // rows in the level-2 cache while the blocks pass by.
  const int64_t row_bytes = p.k * sizeof(T);
  const int64_t block = greater((24 << 10) / row_bytes / kTileColumns, 1) * kTileColumns;
  const int64_t band = greater((256 << 10) / row_bytes / kTileRows, 2) * kTileRows;
  for (int64_t top = 0; top < p.m; top += band)
    for (int64_t j = 0; j < p.n; j += block)
      for (int64_t i = top; i < lesser(top + band, p.m); i += kTileRows)
        strips[lesser(kTileRows, p.m - i) - 1](p, adds_to_c, i, j, lesser(j + block, p.n));
}

}  // namespace

// Slabs of k bound both the working set and the rounding error.
template <class T>
void multiply_by_dot_products(const Product<T>& p) {
  constexpr int64_t kDepth = 128 * kLanes<T>;
  for (int64_t front = 0; front < p.k; front += kDepth)
    multiply_slab<T>({p.m, p.n, lesser(kDepth, p.k - front), p.a.from(0, front), p.b.from(front, 0),
                      p.bias, p.c, p.c_row_stride},
                     front > 0);
}

template void multiply_by_dot_products(const Product<float>&);
template void multiply_by_dot_products(const Product<double>&);

}  // namespace qg::cpu::QG_ISA
