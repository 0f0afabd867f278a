// Launching, and cooperation within a block. Every block has kBlock threads in one dimension.
#pragma once

#include <algorithm>
#include <bit>
#include <cstring>

#include "core/error.h"
#include "cuda/context.h"
#include "cuda/scalar_math.cuh"

#define QG_DEVICE __device__ __forceinline__
// Without the second bound, ptxas spills registers to fit in more blocks.
#define QG_KERNEL __global__ void __launch_bounds__(kBlock, 1)

extern __shared__ __align__(128) char shared_memory[];

namespace qg::cuda {

inline constexpr int kBlock = 256, kWarp = 32;
inline constexpr unsigned kWholeWarp = 0xffffffff;

// The least power of two that is at least `count`, but no more than `limit`.
inline int power_of_two_for(int64_t count, int limit) {
  return static_cast<int>(
      std::bit_ceil(static_cast<uint64_t>(std::clamp<int64_t>(count, 1, limit))));
}

template <class Args>
void run(void (*kernel)(Args), int64_t blocks, size_t shared_bytes, const Args& args) {
  if (blocks == 0) return;
  if (blocks > INT32_MAX) fail("cuda", "the operation is too large: it needs ", blocks, " blocks");
  cudaLaunchConfig_t config = {};
  config.gridDim = dim3(static_cast<unsigned>(blocks));
  config.blockDim = dim3(kBlock);
  config.dynamicSmemBytes = shared_bytes;
  config.stream = context().stream;
  QG_CUDA(cudaLaunchKernelEx, &config, kernel, args);
}

QG_DEVICE int thread_in_block() { return static_cast<int>(threadIdx.x); }
QG_DEVICE int64_t thread_in_grid() { return int64_t{blockIdx.x} * kBlock + threadIdx.x; }

template <class Body>
struct Repeated {
  int64_t count;
  Body body;
};

template <class Body>
QG_KERNEL for_each_kernel(const __grid_constant__ Repeated<Body> args) {
  if (thread_in_grid() < args.count) args.body(thread_in_grid());
}

// Calls `body(i)` for i below `count`, a thread each.
template <class Body>
void for_each(int64_t count, const Body& body) {
  run(for_each_kernel<Body>, ceil_div(count, kBlock), 0, Repeated<Body>{count, body});
}

// Neighbouring elements that move as one 16-byte access where they are aligned.
template <class T>
struct alignas(16) Pack {
  static constexpr int size = 16 / sizeof(T);
  T values[size];
};

// Where the i-th pack of a contiguous matrix lies. A row's last pack may be short.
template <class T>
struct RowPack {
  QG_INLINE static int64_t per_row(int64_t columns) { return ceil_div(columns, Pack<T>::size); }

  QG_DEVICE RowPack(int64_t i, int64_t columns) {
    const int64_t row = i / per_row(columns);
    column = (i - row * per_row(columns)) * Pack<T>::size;
    offset = row * columns + column;
    available = columns - column;
  }

  int64_t column, offset, available;
};

template <class T>
QG_DEVICE Pack<T> pack_of(T value) {
  Pack<T> pack;
#pragma unroll
  for (T& element : pack.values) element = value;
  return pack;
}

template <class T>
QG_DEVICE bool is_whole_pack(const T* first, int64_t available) {
  return available >= Pack<T>::size && reinterpret_cast<uintptr_t>(first) % 16 == 0;
}

// Only the first `available` elements are touched.
template <class T>
QG_DEVICE Pack<T> load_pack(const T* first, int64_t available) {
  if (is_whole_pack(first, available)) return *reinterpret_cast<const Pack<T>*>(first);
  Pack<T> pack;
#pragma unroll
  for (int i = 0; i < Pack<T>::size; ++i) pack.values[i] = i < available ? first[i] : T{};
  return pack;
}

// Through an intrinsic: nvcc merges a plain assignment with the scalar stores beside it.
template <class T>
QG_DEVICE void store_whole_pack(T* first, const Pack<T>& pack) {
  uint4 bits;
  memcpy(&bits, &pack, sizeof bits);
  __stwb(reinterpret_cast<uint4*>(first), bits);
}

template <class T>
QG_DEVICE void store_pack(T* first, int64_t available, const Pack<T>& pack) {
  if (is_whole_pack(first, available)) return store_whole_pack(first, pack);
#pragma unroll
  for (int i = 0; i < Pack<T>::size; ++i)
    if (i < available) first[i] = pack.values[i];
}

template <class A>
QG_DEVICE A shuffle_xor(A value, int distance) {
  unsigned words[(sizeof(A) + 3) / 4] = {};
  memcpy(words, &value, sizeof value);
#pragma unroll
  for (unsigned& word : words) word = __shfl_xor_sync(kWholeWarp, word, distance);
  memcpy(&value, words, sizeof value);
  return value;
}

// The shared memory that `across_team` needs.
template <class A>
inline constexpr size_t kTeamBytes = kBlock * sizeof(A);

// Combines the values of a team of `size` threads that lie `stride` apart, both powers of two,
// in a fixed order. Every thread of the block must call it, and each gets its team's result.
template <class A, class Combine>
QG_DEVICE A across_team(A value, int stride, int size, Combine combine) {
  const int extent = stride * size;
  int distance = stride;
  for (; distance < extent && distance < kWarp; distance *= 2)
    value = combine(value, shuffle_xor(value, distance));
  if (distance >= extent) return value;
  A* const values = reinterpret_cast<A*>(shared_memory);
  values[thread_in_block()] = value;
  __syncthreads();
  const int first = thread_in_block() / extent * extent + thread_in_block() % distance;
  value = values[first];
  for (int offset = distance; offset < extent; offset += distance)
    value = combine(value, values[first + offset]);
  __syncthreads();
  return value;
}

}  // namespace qg::cuda
