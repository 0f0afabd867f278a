// The 16 x 16 x 8 TF32 matrix fragments. Lane l holds elements l, l + 32, ... of its matrix.
#pragma once

#include <cuda_runtime.h>

#include <array>
#include <bit>

namespace nvcuda::wmma {

struct matrix_a;
struct matrix_b;
struct accumulator;
struct row_major;
struct col_major;
namespace precision {
struct tf32;
}
enum layout_t { mem_row_major };

template <class Use, int m, int n, int k, class Element, class Layout = void>
struct fragment {
  static_assert(m == 16 && n == 16 && k == 8);
  static constexpr int rows = std::is_same_v<Use, matrix_b> ? k : m;
  static constexpr int columns = std::is_same_v<Use, matrix_a> ? k : n;
  static constexpr int num_elements = rows * columns / 32;
  float x[num_elements];
};

// Rounds to ten bits of mantissa, ties away from zero.
inline float __float_to_tf32(float value) {
  return value != value
             ? value
             : std::bit_cast<float>((std::bit_cast<uint32_t>(value) + 0x1000) & ~0x1fffu);
}

inline void check_matrix(const float* first, unsigned stride) {
  if (reinterpret_cast<uintptr_t>(first) % 32 || stride % 4)
    shim::die(
        "a fragment's address must be 32-byte aligned, and its stride a multiple of 16 bytes");
}

template <class Fragment>
void fill_fragment(Fragment& fragment, float value) {
  for (float& element : fragment.x) element = value;
}

template <class Use, class Layout>
void load_matrix_sync(fragment<Use, 16, 16, 8, precision::tf32, Layout>& fragment,
                      const float* first, unsigned stride) {
  check_matrix(first, stride);
  for (int i = 0; i < fragment.num_elements; ++i) {
    const unsigned at = i * 32 + threadIdx.x % 32, row = at / fragment.columns,
                   column = at % fragment.columns;
    fragment.x[i] =
        first[std::is_same_v<Layout, row_major> ? row * stride + column : column * stride + row];
  }
}

using Sums = fragment<accumulator, 16, 16, 8, float>;

inline void store_matrix_sync(float* first, const Sums& sums, unsigned stride, layout_t) {
  check_matrix(first, stride);
  for (int i = 0; i < sums.num_elements; ++i) {
    const unsigned at = i * 32 + threadIdx.x % 32;
    first[at / 16 * stride + at % 16] = sums.x[i];
  }
}

template <class A, class B>
void mma_sync(Sums& result, const A& a, const B& b, const Sums& addend) {
  using Inputs = std::array<float, 8>;
  const Inputs own = {a.x[0], a.x[1], a.x[2], a.x[3], b.x[0], b.x[1], b.x[2], b.x[3]};
  for (const float value : own)
    if (value == value && value != __float_to_tf32(value))
      shim::die("a fragment was not rounded to TF32");
  const shim::Slot* const slots = shim::warp_exchange(~0u, &own, sizeof own);
  const auto element = [&](int first, unsigned at) {
    return shim::read_slot<Inputs>(slots[at % 32])[first + at / 32];
  };
  for (int i = 0; i < result.num_elements; ++i) {
    const unsigned at = i * 32 + threadIdx.x % 32;
    result.x[i] = addend.x[i];
    for (unsigned k = 0; k < 8; ++k)
      result.x[i] += element(0, at / 16 * 8 + k) * element(4, k * 16 + at % 16);
  }
}

}  // namespace nvcuda::wmma
