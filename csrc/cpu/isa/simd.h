// Vectors of the width that this translation unit is compiled for.
//
// Everything in cpu/isa is built once for each instruction set, inside the namespace QG_ISA. It
// must not emit shared inline code (containers, streams), since the linker could then hand an
// AVX-512 copy to an older CPU.
#pragma once

#include <cstdint>
#include <cstring>
#include <utility>

#if defined(__x86_64__)
#include <immintrin.h>
#elif defined(__aarch64__)
#include <arm_neon.h>
#endif

#include "kernels/math.h"

#define QG_INLINE_LAMBDA __attribute__((always_inline))

namespace qg::cpu::QG_ISA {

#if defined(__AVX512F__)
inline constexpr int kVectorBytes = 64, kRegisters = 32;
#elif defined(__AVX2__)
inline constexpr int kVectorBytes = 32, kRegisters = 16;
#elif defined(__aarch64__)
inline constexpr int kVectorBytes = 16, kRegisters = 32;
#else
inline constexpr int kVectorBytes = 16, kRegisters = 16;
#endif

template <class T>
struct VectorOf {
  typedef T type __attribute__((vector_size(kVectorBytes)));
};
template <class T>
using Vec = typename VectorOf<T>::type;

template <class T>
inline constexpr int kLanes = kVectorBytes / sizeof(T);

// The signed integer as wide as T.
template <class T>
using IntegerLike = std::conditional_t<sizeof(T) == 8, int64_t,
                                       std::conditional_t<sizeof(T) == 4, int32_t, int8_t>>;

QG_INLINE int64_t lesser(int64_t a, int64_t b) { return a < b ? a : b; }
QG_INLINE int64_t greater(int64_t a, int64_t b) { return a > b ? a : b; }
QG_INLINE int64_t round_up(int64_t a, int64_t b) { return ceil_div(a, b) * b; }

template <class T>
QG_INLINE Vec<T> splat(T value) {
  return value - Vec<T>{};
}

// 0, 1, 2, ... in lanes as wide as T.
template <class T>
QG_INLINE Vec<IntegerLike<T>> lane_numbers() {
  return []<int... lane>(std::integer_sequence<int, lane...>) {
    return Vec<IntegerLike<T>>{lane...};
  }(std::make_integer_sequence<int, kLanes<T>>());
}

template <class T>
QG_INLINE Vec<T> load(const T* source) {
  typedef T Unaligned __attribute__((vector_size(kVectorBytes), aligned(alignof(T))));
  return *reinterpret_cast<const Unaligned*>(source);
}

template <class T>
QG_INLINE void store(T* target, Vec<T> value) {
  typedef T Unaligned __attribute__((vector_size(kVectorBytes), aligned(alignof(T))));
  *reinterpret_cast<Unaligned*>(target) = value;
}

QG_INLINE void prefetch(const void* start, int64_t bytes) {
  for (int64_t offset = 0; offset < bytes; offset += 64)
    __builtin_prefetch(static_cast<const char*>(start) + offset);
}

// Keeps the compiler from loading `value` again for each instruction that uses it.
template <class V>
QG_INLINE V in_register(V value) {
#if defined(__x86_64__)
  asm("" : "+v"(value));
#endif
  return value;
}

// Reads only `count` elements, at most a vector's worth; the other lanes are zero.
template <class T>
QG_INLINE Vec<T> load_first(const T* source, int count) {
#if defined(__AVX512F__)
  if constexpr (sizeof(T) == 1)
    return (Vec<T>)_mm512_maskz_loadu_epi8(~0ull >> (64 - count), source);
  if constexpr (sizeof(T) == 4) return (Vec<T>)_mm512_maskz_loadu_epi32((1u << count) - 1, source);
  if constexpr (sizeof(T) == 8) return (Vec<T>)_mm512_maskz_loadu_epi64((1u << count) - 1, source);
#elif defined(__AVX2__)
  if constexpr (sizeof(T) >= 4)
    return (Vec<T>)_mm256_maskload_ps(reinterpret_cast<const float*>(source),
                                      (__m256i)(lane_numbers<T>() < count));
#endif
  Vec<T> value{};
  QG_UNROLL
  for (int lane = 0; lane < kLanes<T>; ++lane)
    if (lane < count) value[lane] = source[lane];
  return value;
}

template <class T>
QG_INLINE void store_first(T* target, Vec<T> value, int count) {
#if defined(__AVX512F__)
  if constexpr (sizeof(T) == 1)
    _mm512_mask_storeu_epi8(target, ~0ull >> (64 - count), (__m512i)value);
  if constexpr (sizeof(T) == 4) _mm512_mask_storeu_epi32(target, (1u << count) - 1, (__m512i)value);
  if constexpr (sizeof(T) == 8) _mm512_mask_storeu_epi64(target, (1u << count) - 1, (__m512i)value);
#else
#if defined(__AVX2__)
  if constexpr (sizeof(T) >= 4)
    return _mm256_maskstore_ps(reinterpret_cast<float*>(target),
                               (__m256i)(lane_numbers<T>() < count), (__m256)value);
#endif
  QG_UNROLL
  for (int lane = 0; lane < kLanes<T>; ++lane)
    if (lane < count) target[lane] = value[lane];
#endif
}

// One vector's position in a row: whole, or the row's ragged end.
template <class T, bool ragged>
struct Span {
  int64_t start;
  int count = kLanes<T>;

  QG_INLINE Vec<T> load(const T* row) const {
    return ragged ? load_first(row + start, count) : QG_ISA::load(row + start);
  }
  QG_INLINE Vec<T> load_or(const T* optional_row, T fallback) const {
    return optional_row ? load(optional_row) : splat(fallback);
  }
  QG_INLINE void store(T* row, Vec<T> value) const {
    ragged ? store_first(row + start, value, count) : QG_ISA::store(row + start, value);
  }
  // Replaces the lanes past the row's end.
  QG_INLINE Vec<T> padded(Vec<T> value, T padding) const {
    if (!ragged) return value;
    return lane_numbers<T>() < static_cast<IntegerLike<T>>(count) ? value : splat(padding);
  }
};

// Calls `body(span)` over [begin, end). The ragged end runs the same vector arithmetic as the
// rest, so an element's result does not depend on where the range was cut.
template <class T, class Body>
QG_INLINE void for_spans(int64_t begin, int64_t end, Body body) {
  for (; begin + kLanes<T> <= end; begin += kLanes<T>) body(Span<T, false>{begin});
  if (begin < end) body(Span<T, true>{begin, static_cast<int>(end - begin)});
}

// Cuts a and b into blocks of `block` lanes, and alternates their even blocks, or their odd ones.
template <class T, int block, bool odd>
QG_INLINE Vec<T> interleave(Vec<T> a, Vec<T> b) {
  return [&]<int... lane>(std::integer_sequence<int, lane...>) QG_INLINE_LAMBDA {
#define QG_SOURCE (lane + (lane & block ? kLanes<T> - block : 0) + (odd ? block : 0))
#if defined(__clang__)
    return __builtin_shufflevector(a, b, QG_SOURCE...);
#else
    return __builtin_shuffle(a, b, Vec<IntegerLike<T>>{QG_SOURCE...});
#endif
#undef QG_SOURCE
  }(std::make_integer_sequence<int, kLanes<T>>());
}

// Combines all lanes; every lane of the result holds the answer.
template <class T, int block = kLanes<T> / 2, class Combine>
QG_INLINE Vec<T> across_lanes(Vec<T> v, Combine combine) {
  v = combine(interleave<T, block, false>(v, v), interleave<T, block, true>(v, v));
  if constexpr (block > 1) return across_lanes<T, block / 2>(v, combine);
  return v;
}

template <class T>
QG_INLINE T lane_sum(Vec<T> v) {
  return across_lanes<T>(v, [](Vec<T> a, Vec<T> b) { return a + b; })[0];
}

// Lane i of the result is the sum of vectors[i], for a whole square of them.
template <class T, int block = kLanes<T> / 2>
QG_INLINE Vec<T> lane_sums(Vec<T>* vectors) {
  QG_UNROLL
  for (int i = 0; i < block; ++i)
    vectors[i] = interleave<T, block, false>(vectors[i], vectors[i + block]) +
                 interleave<T, block, true>(vectors[i], vectors[i + block]);
  if constexpr (block > 1) return lane_sums<T, block / 2>(vectors);
  return vectors[0];
}

template <class T, int block = kLanes<T> / 2>
QG_INLINE void transpose_square(Vec<T>* rows) {
  QG_UNROLL
  for (int i = 0; i < kLanes<T>; ++i) {
    if (i & block) continue;
    const Vec<T> upper = rows[i], lower = rows[i + block];
    rows[i] = interleave<T, block, false>(upper, lower);
    rows[i + block] = interleave<T, block, true>(upper, lower);
  }
  if constexpr (block > 1) transpose_square<T, block / 2>(rows);
}

}  // namespace qg::cpu::QG_ISA
