// Blocking, packing and threading around the register tile. A block of b stays in the level-2
// cache while a few rows of a at a time sweep across it. Threads share no packed data.
#include "cpu/isa/gemm.h"
#include "cpu/isa/gemm_tile.h"
#include "cpu/isa/parallel.h"
#include "cpu/isa/transpose.h"
#include "cpu/machine.h"
#include "cpu/scratch.h"

namespace qg::cpu::QG_ISA {
namespace {

// With fewer rows than this, b is not reused enough to repay copying it.
constexpr int64_t kMinRowsToPack = 40;

struct Range {
  int64_t begin, end;
};

template <class T>
class OuterProducts {
  static constexpr int64_t lanes = kLanes<T>;

 public:
  explicit OuterProducts(const Product<T>& product) : p_(product) {
    const bool few_rows = p_.m < kMinRowsToPack;
    const int64_t vectors = ceil_div(p_.n, lanes);
    const bool tall_tiles_fit =
        few_rows && ceil_div(p_.m, 8) < ceil_div(p_.m, 6) && kMaxTileVectors > 2;
    const int64_t widest = tall_tiles_fit ? kMaxTileVectors - 1 : kMaxTileVectors;
    panel_ = ceil_div(vectors, ceil_div(vectors, widest)) * lanes;
    tile_rows_ = tile_rows_for(static_cast<int>(panel_ / lanes));

    const bool b_is_compact = p_.k * p_.b.row_stride * int64_t{sizeof(T)} <= 64 << 10;
    packs_b_ = p_.b.column_stride != 1 || (!few_rows && !b_is_compact);
    // Unpacked rows of a wide b are streams for the prefetcher, which can follow only a few.
    const bool streams_b = !packs_b_ && !b_is_compact && p_.n > panel_;
    depth_ = ceil_div(p_.k, ceil_div(p_.k, streams_b ? 32 : 2048 / sizeof(T)));
    block_columns_ = greater(level2_cache_bytes() / 2 / sizeof(T) / depth_ / panel_, 1) * panel_;
    packs_a_ = p_.a.column_stride * int64_t{sizeof(T)} >= 1024 && depth_ > 16 && p_.n > 2 * panel_;
  }

  void run(int threads) const {
    if (threads == 1) return multiply_part({0, p_.m}, {0, p_.n});
    // Every thread reads all of a for its columns, and reads or packs all of b for its rows.
    int64_t row_parts = 1, least = INT64_MAX;
    for (int64_t down = 1; down <= threads; ++down) {
      if (threads % down) continue;
      const int64_t rows = round_up(ceil_div(p_.m, down), 2);
      const int64_t columns = round_up(ceil_div(p_.n, threads / down), lanes);
      const int64_t cost = rows * columns + 16 * rows + (packs_b_ ? 16 : 12) * columns;
      if (cost <= least) least = cost, row_parts = down;
    }
    const int64_t shares = threads / row_parts;
    const int64_t column_parts = shares * ceil_div(ceil_div(p_.n, shares), block_columns_);
    parallel_tasks(threads, row_parts * column_parts, [=, *this](int64_t task) {
      const int64_t i = task / column_parts, j = task % column_parts;
      multiply_part({cut(p_.m, 2, row_parts, i), cut(p_.m, 2, row_parts, i + 1)},
                    {cut(p_.n, lanes, column_parts, j), cut(p_.n, lanes, column_parts, j + 1)});
    });
  }

 private:
  void multiply_part(Range rows, Range columns) const {
    if (rows.begin == rows.end) return;
    if (!packs_a_ && !packs_b_) return multiply_blocks(rows, columns, nullptr, nullptr);
    const int64_t a_size = round_up(depth_ * kMaxTileRows + lanes, 16);
    const int64_t b_size = packs_b_ ? depth_ * lesser(block_columns_, round_up(p_.n, panel_)) : 0;
    const Scratch packed((a_size + b_size) * sizeof(T));
    multiply_blocks(rows, columns, packed.as<T>(), packed.as<T>() + a_size);
  }

  void multiply_blocks(Range rows, Range columns, T* packed_a, T* packed_b) const {
    for (int64_t left = columns.begin; left < columns.end; left += block_columns_) {
      const int64_t width = lesser(block_columns_, columns.end - left);
      for (int64_t front = 0; front < p_.k; front += depth_) {
        const int64_t depth = lesser(depth_, p_.k - front);
        if (packs_b_) pack_b(p_.b.from(front, left), depth, width, packed_b);
        for (int64_t top = rows.begin, height; top < rows.end; top += height) {
          // The last two strips are evened out: a very short tile leaves units idle.
          const int64_t rest = rows.end - top;
          height = rest <= tile_rows_ ? rest : lesser(tile_rows_, (rest + 1) / 2);
          Matrix<T> a = p_.a.from(top, front);
          if (packs_a_) a = pack_a(a, height, depth, packed_a);
          multiply_strip(a, packed_b, top, height, left, width, front, depth);
        }
      }
    }
  }

  QG_INLINE void multiply_strip(Matrix<T> a, const T* packed_b, int64_t top, int64_t height,
                                int64_t left, int64_t width, int64_t front, int64_t depth) const {
    TileArgs<T> tile = {.a = a.data,
                        .a_row_stride = a.row_stride,
                        .a_step = a.column_stride,
                        .b = nullptr,
                        .b_step = packs_b_ ? panel_ : p_.b.row_stride,
                        .c = nullptr,
                        .c_row_stride = p_.n,
                        .depth = depth,
                        .addend = nullptr,
                        .addend_row_stride = front > 0 ? p_.n : 0,
                        .last_lanes = static_cast<int>(width % lanes)};
    for (int64_t j = 0; j < width; j += panel_) {
      const int64_t columns = lesser(panel_, width - j);
      tile.b = packs_b_ ? packed_b + j * depth : p_.b.at(front, left + j);
      tile.c = p_.c + top * p_.n + left + j;
      tile.addend = front > 0 ? tile.c : p_.bias ? p_.bias + left + j : nullptr;
      tile_kernel<T>(static_cast<int>(height), static_cast<int>(ceil_div(columns, lanes)),
                     columns % lanes != 0)(tile);
    }
  }

  // Into panels of [depth, panel_].
  void pack_b(Matrix<T> b, int64_t depth, int64_t width, T* packed) const {
    const int64_t panel = panel_;
    if (b.column_stride != 1) {
      for (int64_t j = 0; j < width; j += panel)
        transpose(b.at(0, j), b.column_stride, lesser(panel, width - j), depth, packed + j * depth,
                  panel);
      return;
    }
    for (int64_t i = 0; i < depth; ++i)
      for (int64_t j = 0; j < width; j += panel)
        for_spans<T>(0, lesser(panel, width - j), [&](auto at) QG_INLINE_LAMBDA {
          store(packed + j * depth + i * panel + at.start, at.load(b.at(i, j)));
        });
  }

  // A column-major a with a long stride would use one cache line for each step of k.
  static Matrix<T> pack_a(Matrix<T> a, int64_t height, int64_t depth, T* packed) {
    for (int64_t i = 0; i < depth; ++i) {
      const T* const column = a.at(0, i);
      __builtin_prefetch(column + 64 / sizeof(T) + kMaxTileRows, 0, 2);
      for_spans<T>(0, height, [&](auto at) QG_INLINE_LAMBDA {
        store(packed + i * kMaxTileRows + at.start, at.load(column));
      });
    }
    return {packed, 1, kMaxTileRows};
  }

  const Product<T> p_;
  int64_t panel_, tile_rows_;  // the tile's width and height
  int64_t depth_, block_columns_;
  bool packs_a_, packs_b_;
};

}  // namespace

template <class T>
void multiply_by_outer_products(const Product<T>& product, int threads) {
  OuterProducts<T>(product).run(threads);
}

template void multiply_by_outer_products(const Product<float>&, int);
template void multiply_by_outer_products(const Product<double>&, int);

}  // namespace qg::cpu::QG_ISA
