// The two ways for a block to multiply slabs that lie in shared memory. A core has the tile's
// `rows` and `columns`, `add_slab(a, b)`, and `for_results(body)`, which calls
// `body(row, column, value)` for this thread's share of the tile.
#pragma once

#include <mma.h>

#include "cuda/grid.cuh"

namespace qg::cuda {

inline constexpr int kSlabDepth = 16;

// Indexed [k][row or column]. The padding spreads a transposing store over the banks, and keeps
// rows 16-byte aligned.
template <class T, int width>
using Slab = T[kSlabDepth][width + 4];

// 16 x 16 threads, each with `down` x `across` sums in registers.
template <class T, int down, int across>
struct ScalarCore {
  using Element = T;
  static constexpr int rows = 16 * down, columns = 16 * across;
  static constexpr size_t result_bytes = 0;

  // A thread's values come in runs of up to four: one shared-memory access without conflicts.
  template <int count>
  QG_DEVICE static int place(int thread, int i) {
    constexpr int run = count < 4 ? count : 4;
    return i / run * (16 * run) + thread * run + i % run;
  }

  template <int count>
  QG_DEVICE static void read(const T* line, int thread, T* values) {
    constexpr int run = count < 4 ? count : 4;
    struct alignas(run * sizeof(T) < 16 ? run * sizeof(T) : 16) Run {
      T values[run];
    };
#pragma unroll
    for (int i = 0; i < count; i += run) {
      const Run loaded = *reinterpret_cast<const Run*>(line + place<count>(thread, i));
#pragma unroll
      for (int j = 0; j < run; ++j) values[i + j] = loaded.values[j];
    }
  }

  QG_DEVICE void add_slab(const Slab<T, rows>& a, const Slab<T, columns>& b) {
#pragma unroll
    for (int k = 0; k < kSlabDepth; ++k) {
      T left[down], right[across];
      read<down>(a[k], thread_in_block() / 16, left);
      read<across>(b[k], thread_in_block() % 16, right);
#pragma unroll
      for (int i = 0; i < down; ++i) {
#pragma unroll
        for (int j = 0; j < across; ++j) sums[i][j] += left[i] * right[j];
      }
    }
  }

  template <class Body>
  QG_DEVICE void for_results(Body body) {
#pragma unroll
    for (int i = 0; i < down; ++i) {
#pragma unroll
      for (int j = 0; j < across; ++j)
        body(place<down>(thread_in_block() / 16, i), place<across>(thread_in_block() % 16, j),
             sums[i][j]);
    }
  }

  T sums[down][across] = {};
};

// Tensor cores on TF32. The block's 4 x 2 warps each hold `down` x 2 fragments of 16 x 16.
template <int down>
struct TensorCore {
  using Element = float;
  static constexpr int across = 2, rows = 64 * down, columns = 32 * across;
  static constexpr size_t result_bytes = rows * columns * sizeof(float);

  template <class Use, class Layout>
  using Input = nvcuda::wmma::fragment<Use, 16, 16, 8, nvcuda::wmma::precision::tf32, Layout>;

  QG_DEVICE TensorCore() {
#pragma unroll
    for (int i = 0; i < down * across; ++i)
      nvcuda::wmma::fill_fragment(sums[i / across][i % across], 0.0f);
  }

  QG_DEVICE static int top(int i) { return (thread_in_block() / kWarp / 2 * down + i) * 16; }
  QG_DEVICE static int left(int j) { return (thread_in_block() / kWarp % 2 * across + j) * 16; }

  // Fragments load raw floats, and rounding them is up to the caller.
  template <class Fragment>
  QG_DEVICE static void read(Fragment& fragment, const float* first, unsigned stride) {
    nvcuda::wmma::load_matrix_sync(fragment, first, stride);
#pragma unroll
    for (int i = 0; i < fragment.num_elements; ++i)
      fragment.x[i] = nvcuda::wmma::__float_to_tf32(fragment.x[i]);
  }

  QG_DEVICE void add_slab(const Slab<float, rows>& a, const Slab<float, columns>& b) {
#pragma unroll
    for (int k = 0; k < kSlabDepth; k += 8) {
      Input<nvcuda::wmma::matrix_b, nvcuda::wmma::row_major> right[across];
#pragma unroll
      for (int j = 0; j < across; ++j) read(right[j], &b[k][left(j)], columns + 4);
#pragma unroll
      for (int i = 0; i < down; ++i) {
        Input<nvcuda::wmma::matrix_a, nvcuda::wmma::col_major> factor;
        read(factor, &a[k][top(i)], rows + 4);
#pragma unroll
        for (int j = 0; j < across; ++j)
          nvcuda::wmma::mma_sync(sums[i][j], factor, right[j], sums[i][j]);
      }
    }
  }

  // A fragment's layout is unspecified, so results pass through shared memory, over the slabs.
  template <class Body>
  QG_DEVICE void for_results(Body body) {
    float* const tile = reinterpret_cast<float*>(shared_memory);
#pragma unroll
    for (int i = 0; i < down * across; ++i)
      nvcuda::wmma::store_matrix_sync(tile + top(i / across) * columns + left(i % across),
                                      sums[i / across][i % across], columns,
                                      nvcuda::wmma::mem_row_major);
    __syncthreads();
    for (int i = thread_in_block(); i < rows * columns; i += kBlock)
      body(i / columns, i % columns, tile[i]);
  }

  nvcuda::wmma::fragment<nvcuda::wmma::accumulator, 16, 16, 8, float> sums[down][across];
};

}  // namespace qg::cuda
