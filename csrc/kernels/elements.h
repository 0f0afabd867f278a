// Rules for single elements that every back end shares.
#pragma once

#include "kernels/args.h"

namespace qg {

template <class To, class From>
QG_INLINE To converted(From value) {
  // Through int32, so that negative values wrap as they do in PyTorch.
  if constexpr (std::is_same_v<To, uint8_t> && std::is_floating_point_v<From>)
    return static_cast<To>(static_cast<int32_t>(value));
  return static_cast<To>(value);
}

// A negative power truncates towards zero.
template <class T>
QG_INLINE T integer_power(T base, T exponent) {
  if constexpr (std::is_signed_v<T>) {
    if (exponent < 0 && base != 1 && base != -1) return 0;
  }
  uint64_t result = 1, factor = base;
  for (std::make_unsigned_t<T> bits = exponent; bits; bits >>= 1, factor *= factor)
    if (bits & 1) result *= factor;
  return static_cast<T>(result);
}

// Floats are only ever checked as probabilities.
template <class T>
QG_INLINE bool meets(Requirement requirement, T value, int64_t size, int64_t ignored) {
  if constexpr (std::is_floating_point_v<T>) return (value >= 0) & (value <= 1);
  if (requirement == Requirement::NonZero) return value != 0;
  const auto index = static_cast<int64_t>(value);
  if (requirement == Requirement::Index) return (index >= -size) & (index < size);
  return ((index >= 0) & (index < size)) | (index == ignored);
}

// Random words as numbers. `unit` lies in [0, 1) and `positive_unit` in (0, 1].
QG_INLINE float unit(uint32_t word) { return static_cast<float>(word >> 8) * 0x1p-24f; }
QG_INLINE double unit(uint64_t words) { return static_cast<double>(words >> 11) * 0x1p-53; }

template <class T>
QG_INLINE T positive_unit(uint32_t word) {
  return (static_cast<T>(word) + T(0.5)) * T(0x1p-32);
}

// The bias is at most range / 2^64.
QG_INLINE int64_t integer_below(uint64_t range, uint64_t words) {
  return static_cast<int64_t>(static_cast<__uint128_t>(words) * range >> 64);
}

// Box-Muller: two uniform values in (0, 1] become two standard normal ones.
template <class V>
QG_INLINE void make_normal(V& first, V& second) {
  const V radius = Math<V>::sqrt(-2 * Math<V>::log(first));
  const V angle = second * constant<V>(6.283185307179586);
  first = radius * Math<V>::cos(angle);
  second = radius * Math<V>::sin(angle);
}

}  // namespace qg
