// GEMM as tiles of dot products, which suits x @ W.T with few rows or few outputs.
#include "cpu/isa/gemm.h"
#include "cpu/isa/parallel.h"

namespace qg::cpu::QG_ISA {
namespace {

// rows * 4 accumulators, `rows` registers for a and one for b.
constexpr int kTileRows = kRegisters == 32 ? 4 : 3, kTileColumns = 4;

// Rows [top, top + rows) by columns [left, right) of the product.
template <class T, int rows>
void multiply_strip(const Product<T>& product, int64_t top, int64_t left, int64_t right) {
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
    T* const c = p.c + top * p.n + left;
    if (columns == kTileColumns) {
      typedef T Row __attribute__((vector_size(kTileColumns * sizeof(T))));
      Row bias{}, row;
      if (p.bias) std::memcpy(&bias, p.bias + left, sizeof bias);
      QG_UNROLL
      for (int i = 0; i < rows; ++i) {
        std::memcpy(&row, results + i * kTileColumns, sizeof row);
        row += bias;
        std::memcpy(c + i * p.n, &row, sizeof row);
      }
      continue;
    }
    for (int i = 0; i < rows; ++i)
      for (int j = 0; j < columns; ++j)
        c[i * p.n + j] = results[i * kTileColumns + j] + (p.bias ? p.bias[left + j] : 0);
  }
}

template <class T>
void multiply_part(const Product<T>& p, int64_t top, int64_t bottom, int64_t left, int64_t right) {
  // A block of b's columns stays in the level-1 cache while the rows pass by.
  const int64_t fitting = (24 << 10) / (p.k * sizeof(T)) / kTileColumns * kTileColumns;
  const int64_t block = greater(fitting, kTileColumns);
  constexpr decltype(&multiply_strip<T, 1>) strips[] = {multiply_strip<T, 1>, multiply_strip<T, 2>,
                                                        multiply_strip<T, 3>,
                                                        multiply_strip<T, kTileRows>};
  // So does a band of a's rows in the level-2 cache while the blocks pass by.
  const int64_t band = greater((256 << 10) / (p.k * sizeof(T)) / kTileRows, 2) * kTileRows;
  for (int64_t first = top; first < bottom; first += band)
    for (int64_t j = left; j < right; j += block)
      for (int64_t i = first; i < lesser(first + band, bottom); i += kTileRows)
        strips[lesser(kTileRows, bottom - i) - 1](p, i, j, lesser(j + block, right));
}

}  // namespace

template <class T>
void multiply_by_dot_products(const Product<T>& product, int threads) {
  if (threads == 1) return multiply_part(product, 0, product.m, 0, product.n);
  parallel_tasks(threads, threads, [p = product, threads](int64_t part) {
    const auto edge = [&](int64_t count, int64_t grain, int side) {
      return cut(count, grain, threads, part + side);
    };
    // Columns are cut at whole cache lines of the result.
    if (p.m >= p.n || p.n < 32 * threads) {
      multiply_part(p, edge(p.m, kTileRows, 0), edge(p.m, kTileRows, 1), 0, p.n);
    } else {
      multiply_part(p, 0, p.m, edge(p.n, 16, 0), edge(p.n, 16, 1));
    }
  });
}

template void multiply_by_dot_products(const Product<float>&, int);
template void multiply_by_dot_products(const Product<double>&, int);

}  // namespace qg::cpu::QG_ISA
