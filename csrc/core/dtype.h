// Element types and the rule that promotes them.
#pragma once

#include <cstdint>
#include <iosfwd>
#include <type_traits>

namespace qg {

// In promotion order: combining two dtypes gives the later one.
enum class DType : uint8_t { Bool, UInt8, Int32, Int64, Float32, Float64 };
inline constexpr int kDTypeCount = 6;

constexpr DType promote(DType a, DType b) { return a < b ? b : a; }
constexpr bool is_floating(DType dtype) { return dtype >= DType::Float32; }

// 0 for bool, 1 for integers, 2 for floats. A value is never narrowed across these silently.
constexpr int category(DType dtype) { return is_floating(dtype) ? 2 : dtype != DType::Bool; }

constexpr int64_t itemsize(DType dtype) {
  if (dtype <= DType::UInt8) return 1;
  return dtype == DType::Int32 || dtype == DType::Float32 ? 4 : 8;
}

const char* name(DType dtype);
std::ostream& operator<<(std::ostream& out, DType dtype);

template <class T>
inline constexpr DType dtype_of = std::is_same_v<T, bool>      ? DType::Bool
                                  : std::is_same_v<T, uint8_t> ? DType::UInt8
                                  : std::is_same_v<T, int32_t> ? DType::Int32
                                  : std::is_same_v<T, int64_t> ? DType::Int64
                                  : std::is_same_v<T, float>   ? DType::Float32
                                                               : DType::Float64;

// Each calls `body.operator()<T>()` with the C++ type of `dtype`.
template <class Body>
decltype(auto) with_float_type(DType dtype, Body&& body) {
  if (dtype == DType::Float32) return body.template operator()<float>();
  return body.template operator()<double>();
}

// Bool is handled as the byte that stores it.
template <class Body>
decltype(auto) with_number_type(DType dtype, Body&& body) {
  if (is_floating(dtype)) return with_float_type(dtype, body);
  if (dtype == DType::Int64) return body.template operator()<int64_t>();
  if (dtype == DType::Int32) return body.template operator()<int32_t>();
  return body.template operator()<uint8_t>();
}

template <class Body>
decltype(auto) with_type(DType dtype, Body&& body) {
  if (dtype == DType::Bool) return body.template operator()<bool>();
  return with_number_type(dtype, body);
}

// For code that only moves elements: an integer type of the same size.
template <class Body>
decltype(auto) with_sized_type(DType dtype, Body&& body) {
  if (itemsize(dtype) == 4) return body.template operator()<int32_t>();
  if (itemsize(dtype) == 8) return body.template operator()<int64_t>();
  return body.template operator()<uint8_t>();
}

}  // namespace qg
