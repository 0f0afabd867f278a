// What formulas may assume of their value type V: a SIMD vector on the CPU, a number on a GPU.
// V has the C++ operators, `condition ? a : b` included; each back end specialises Math<V> with
// Element, splat, abs, sqrt, floor, ceil, round, trunc, exp, expm1, log, log1p, tanh,
// erfc, sin, cos, pow and fmod.
#pragma once

#include <cstdint>
#include <limits>
#include <type_traits>

// Always inlined, so that no copy compiled for one instruction set can be linked into another.
#ifdef __CUDACC__
#define QG_INLINE __host__ __device__ __forceinline__
#define QG_UNROLL _Pragma("unroll")
#else
#define QG_UNROLL _Pragma("GCC unroll 32")
#define QG_INLINE [[gnu::always_inline]] inline
#endif

namespace qg {

template <class V>
struct Math;

template <class V>
using ElementOf = typename Math<V>::Element;

template <class V>
inline constexpr bool kIsFloating = std::is_floating_point_v<ElementOf<V>>;

inline constexpr double kInfinity = std::numeric_limits<double>::infinity();

QG_INLINE int64_t ceil_div(int64_t a, int64_t b) { return (a + b - 1) / b; }

template <class V>
QG_INLINE V constant(double value) {
  return Math<V>::splat(static_cast<ElementOf<V>>(value));
}

// 1 where `condition` holds and 0 elsewhere.
template <class V, class Condition>
QG_INLINE V indicator(Condition condition) {
  return condition ? constant<V>(1) : V{};
}

// Both keep a NaN in `x`, and only there.
template <class V>
QG_INLINE V at_least(V x, V low) {
  return x < low ? low : x;
}
template <class V>
QG_INLINE V at_most(V x, V high) {
  return x > high ? high : x;
}

template <class V>
QG_INLINE V logistic(V x) {
  return 1 / (1 + Math<V>::exp(-x));
}

// log(1 + exp(x)) without overflow.
template <class V>
QG_INLINE V log_one_plus_exp(V x) {
  return at_least(x, V{}) + Math<V>::log1p(Math<V>::exp(-Math<V>::abs(x)));
}

// weight * x, where a zero weight also silences an infinite x.
template <class V>
QG_INLINE V weighted(V weight, V x) {
  return weight == 0 ? V{} : weight * x;
}

}  // namespace qg
