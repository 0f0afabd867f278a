// Math<V> for one number a thread.
#pragma once

#include <cmath>

#include "kernels/elements.h"

namespace qg {

template <std::integral T>
struct Math<T> {
  using Element = T;
  QG_INLINE static T splat(T value) { return value; }
  QG_INLINE static T abs(T x) { return x < 0 ? -x : x; }
  QG_INLINE static T floor(T x) { return x; }
  QG_INLINE static T ceil(T x) { return x; }
  QG_INLINE static T round(T x) { return x; }
  QG_INLINE static T trunc(T x) { return x; }
  QG_INLINE static T pow(T base, T exponent) { return integer_power(base, exponent); }
};

template <std::floating_point T>
struct Math<T> {
  using Element = T;
  QG_INLINE static T splat(T value) { return value; }
  QG_INLINE static T abs(T x) { return std::fabs(x); }
  QG_INLINE static T round(T x) { return std::rint(x); }
  QG_INLINE static T pow(T a, T b) { return std::pow(a, b); }
  QG_INLINE static T fmod(T a, T b) { return std::fmod(a, b); }
#define QG_FORWARD(function) \
  QG_INLINE static T function(T x) { return std::function(x); }
  QG_FORWARD(sqrt)
  QG_FORWARD(floor)
  QG_FORWARD(ceil)
  QG_FORWARD(trunc)
  QG_FORWARD(exp)
  QG_FORWARD(expm1)
  QG_FORWARD(log)
  QG_FORWARD(log1p)
  QG_FORWARD(tanh)
  QG_FORWARD(erfc)
  QG_FORWARD(sin)
  QG_FORWARD(cos)
#undef QG_FORWARD
};

}  // namespace qg
