// How each reduction combines values, and in which types.
#pragma once

#include "kernels/args.h"

namespace qg {
namespace reducer {

template <class T>
struct Widening {
  static constexpr bool selects = false;
  using Input = T;
  using Accumulator = std::conditional_t<std::is_floating_point_v<T>, double, int64_t>;
  using Output = std::conditional_t<std::is_floating_point_v<T>, T, int64_t>;
};

template <class T>
struct Sum : Widening<T> {
  using A = typename Widening<T>::Accumulator;
  static constexpr A identity = 0;
  QG_INLINE static A combine(A a, A b) { return a + b; }
};

template <class T>
struct Prod : Widening<T> {
  using A = typename Widening<T>::Accumulator;
  static constexpr A identity = 1;
  QG_INLINE static A combine(A a, A b) { return a * b; }
};

// NaN beats every number.
template <class T, bool largest>
struct Extreme {
  static constexpr bool selects = true;
  using Input = T;
  using Accumulator = T;
  using Output = T;
  using Limits = std::numeric_limits<T>;
  static constexpr T identity =
      Limits::has_infinity ? static_cast<T>(largest ? -Limits::infinity() : Limits::infinity())
                           : (largest ? Limits::lowest() : Limits::max());
  QG_INLINE static T combine(T a, T b) {
    const T best = (largest ? b > a : b < a) ? b : a;
    return b != b ? b : best;
  }
};

}  // namespace reducer

template <class T>
QG_INLINE bool is_extreme(T value, T extreme) {
  return (value == extreme) | (value != value);
}

template <class R>
QG_INLINE typename R::Output finished(typename R::Accumulator total, double divisor) {
  if constexpr (std::is_same_v<typename R::Accumulator, double>) total /= divisor;
  return static_cast<typename R::Output>(total);
}

// Calls `body.operator()<Reducer>()`. ArgMax and ArgMin get the reducer of their value.
template <class Body>
void with_reducer(Reduction reduction, DType dtype, Body&& body) {
  with_number_type(dtype, [&]<class T>() {
    if (reduction == Reduction::Sum) return body.template operator()<reducer::Sum<T>>();
    if (reduction == Reduction::Prod) return body.template operator()<reducer::Prod<T>>();
    if (reduction == Reduction::Max || reduction == Reduction::ArgMax)
      return body.template operator()<reducer::Extreme<T, true>>();
    return body.template operator()<reducer::Extreme<T, false>>();
  });
}

}  // namespace qg
