// Blocking and packing around the register tile. A block of b stays in the level-2 cache while a
// few rows of a at a time sweep across it.
#include "cpu/isa/gemm.h"
#include "cpu/isa/gemm_tile.h"
#include "cpu/isa/transpose.h"
#include "cpu/machine.h"
#include "cpu/scratch.h"

namespace qg::cpu::QG_ISA {
namespace {

// Rows of a that are packed together: whole cache lines, and whole tiles of either height.
constexpr int64_t kBandRows = 96;

// With few rows, b is not reused enough to repay copying it.
template <class T>
bool has_few_rows(const Product<T>& p) {
  return p.m < 40;
}

template <class T>
bool has_compact_b(const Product<T>& p) {
  return p.k * p.b.row_stride * int64_t{sizeof(T)} <= 64 << 10;
}

template <class T>
class OuterProducts {
  static constexpr int64_t lanes = kLanes<T>;

 public:
  OuterProducts(const Product<T>& product, int64_t depth) : p_(product), depth_(depth) {
    const int64_t vectors = ceil_div(p_.n, lanes);
    const bool tall_tiles_fit =
        kMaxTileVectors > 2 && has_few_rows(p_) && ceil_div(p_.m, 8) < ceil_div(p_.m, 6);
    const int64_t widest = tall_tiles_fit ? kMaxTileVectors - 1 : kMaxTileVectors;
    panel_ = lesser(vectors, vectors == widest + 1 ? (vectors + 1) / 2 : widest) * lanes;
    tile_rows_ = tile_rows_for(static_cast<int>(panel_ / lanes));
    packs_b_ = p_.b.column_stride != 1 || (!has_few_rows(p_) && !has_compact_b(p_));
    packs_a_ = p_.a.column_stride * int64_t{sizeof(T)} >= 1024 && depth_ > 16 && p_.n > panel_;
  }

  void run() const {
    if (!packs_a_ && !packs_b_) return multiply_block(0, p_.n, nullptr, nullptr);
    const int64_t fitting =
        greater(level2_cache_bytes() / 2 / sizeof(T) / depth_ / panel_, 1) * panel_;
    const int64_t width = round_up(ceil_div(p_.n, ceil_div(p_.n, fitting)), panel_);
    const int64_t a_size = packs_a_ ? depth_ * kBandRows : 0;
    const Scratch packed((a_size + (packs_b_ ? depth_ * width : 0)) * sizeof(T));
    for (int64_t left = 0; left < p_.n; left += width)
      multiply_block(left, lesser(width, p_.n - left), packed.as<T>(), packed.as<T>() + a_size);
  }

 private:
  void multiply_block(int64_t left, int64_t width, T* packed_a, T* packed_b) const {
    TileArgs<T> tile;
    tile.b_step = packs_b_ ? panel_ : p_.b.row_stride;
    tile.c_row_stride = p_.c_row_stride;
    tile.last_lanes = static_cast<int>(width % lanes);
    const int64_t band = packs_a_ ? kBandRows : p_.m;
    for (int64_t front = 0; front < p_.k; front += depth_) {
      tile.depth = lesser(depth_, p_.k - front);
      tile.addend_row_stride = front > 0 ? p_.c_row_stride : 0;
      if (packs_b_) pack_b(p_.b.from(front, left), tile.depth, width, packed_b);
      const T* const b = packs_b_ ? packed_b : p_.b.at(front, left);
      for (int64_t top = 0; top < p_.m; top += band) {
        const int64_t rows = lesser(band, p_.m - top);
        Matrix<T> a = p_.a.from(top, front);
        if (packs_a_) a = pack_a(a, rows, tile.depth, packed_a);
        multiply_band(tile, a, b, p_.c + top * p_.c_row_stride + left,
                      p_.bias ? p_.bias + left : nullptr, rows, width);
      }
    }
  }

  QG_INLINE void multiply_band(TileArgs<T>& tile, Matrix<T> a, const T* b, T* c, const T* bias,
                               int64_t rows, int64_t width) const {
    tile.a_row_stride = a.row_stride;
    tile.a_step = a.column_stride;
    const int64_t b_column_step = packs_b_ ? tile.depth : 1;
    for (int64_t top = 0, height; top < rows; top += height) {
      // The last two strips are evened out: a very short tile leaves units idle.
      const int64_t rest = rows - top;
      height = rest <= tile_rows_ ? rest : lesser(tile_rows_, (rest + 1) / 2);
      tile.a = a.at(top, 0);
      for (int64_t j = 0; j < width; j += panel_) {
        const int64_t columns = lesser(panel_, width - j);
        tile.b = b + j * b_column_step;
        tile.c = c + top * tile.c_row_stride + j;
        tile.addend = tile.addend_row_stride ? tile.c : bias ? bias + j : nullptr;
        tile_kernel<T>(static_cast<int>(height), static_cast<int>(ceil_div(columns, lanes)),
                       columns % lanes != 0)(tile);
      }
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
        copy_run(b.at(i, j), lesser(panel, width - j), packed + j * depth + i * panel);
  }

  // A column-major a with a long stride would crowd into a few cache sets.
  static Matrix<T> pack_a(Matrix<T> a, int64_t rows, int64_t depth, T* packed) {
    for (int64_t i = 0; i < depth; ++i) copy_run(a.at(0, i), rows, packed + i * kBandRows);
    return {packed, 1, kBandRows};
  }

  QG_INLINE static void copy_run(const T* source, int64_t count, T* padded_target) {
    for_spans<T>(0, count, [&](auto at) QG_INLINE_LAMBDA {
      store(padded_target + at.start, in_register(at.load(source)));
    });
  }

  const Product<T> p_;
  const int64_t depth_;
  int64_t panel_, tile_rows_;  // the tile's width and height
  bool packs_a_, packs_b_;
};

}  // namespace

template <class T>
int64_t outer_product_depth(const Product<T>& whole) {
  // Unpacked rows of a wide b are streams for the prefetcher, which can follow only a few.
  const bool streams_b = whole.b.column_stride == 1 && has_few_rows(whole) &&
                         whole.n > kMaxTileVectors * kLanes<T> &&
                         whole.k * whole.b.row_stride * int64_t{sizeof(T)} > 256 << 10;
  const int64_t deepest = streams_b ? 32 : (whole.a.column_stride == 1 ? 4096 : 1024) / sizeof(T);
  return whole.k <= deepest ? whole.k : ceil_div(whole.k, ceil_div(whole.k, deepest));
}

template <class T>
void multiply_by_outer_products(const Product<T>& product, int64_t depth) {
  OuterProducts<T>(product, depth).run();
}

template int64_t outer_product_depth(const Product<float>&);
template int64_t outer_product_depth(const Product<double>&);
template void multiply_by_outer_products(const Product<float>&, int64_t);
template void multiply_by_outer_products(const Product<double>&, int64_t);

}  // namespace qg::cpu::QG_ISA
