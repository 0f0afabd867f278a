// Every elementwise formula. Its position in the list is its identity in a launch.
#pragma once

#include <array>
#include <cstdint>

#include "kernels/activations.h"
#include "kernels/arithmetic.h"
#include "kernels/losses.h"

namespace qg {

enum class FormulaId : uint8_t {};

template <class... All>
struct FormulaList {
  static constexpr int size = sizeof...(All);

  template <class F>
  static constexpr FormulaId find() {
    int index = 0;
    (void)((std::is_same_v<F, All> || (++index, false)) || ...);
    return static_cast<FormulaId>(index);
  }

  // An array of `make.operator()<F>()` for each formula F.
  template <class Make>
  static constexpr auto table(Make make) {
    return std::array{make.template operator()<All>()...};
  }
};

namespace formula {
using List = FormulaList<
    // Unary arithmetic
    Copy, Neg, Sign, Floor, Ceil, Round, Trunc, Abs, Square, SmallPower, Sqrt, Rsqrt, Reciprocal,
    Exp, Expm1, Log, Log1p, Sin, Cos,
    // Activations
    Relu, Sigmoid, Tanh, LeakyRelu, Elu, Gelu, GeluTanh, Silu, Softplus,
    // Binary arithmetic and selection
    Add, Sub, Mul, Div, TruncDivide, FloorDivide, Remainder, Pow, Maximum, Minimum, ClampMin,
    ClampMax, Where,
    // Predicates and bits
    Equal, NotEqual, Less, LessEqual, Greater, GreaterEqual, LogicalAnd, LogicalOr, LogicalXor,
    BitwiseAnd, BitwiseOr, BitwiseXor,
    // Loss terms
    L1, Mse, Huber, SmoothL1, Bce, BceWithLogits>;
}  // namespace formula

template <class F>
  requires(static_cast<int>(formula::List::find<F>()) < formula::List::size)
inline constexpr FormulaId id_of = formula::List::find<F>();

// Which of a formula's functions a launch evaluates.
enum class Part : uint8_t { Value, GradA, GradB };

template <class F, Part part>
inline constexpr int kInputCount = F::arity + (part != Part::Value);

// Whether a back end needs a kernel for this part of F on elements of type T.
template <class F, Part part, class T>
constexpr bool has_kernel() {
  constexpr bool floating = std::is_floating_point_v<T>;
  if (F::domain == (floating ? Domain::Integer : Domain::Real)) return false;
  if (part == Part::Value) return true;
  if (!floating || F::is_predicate || F::arity == 3) return false;
  return part == Part::GradA ? !F::passes_grad : F::arity == 2;
}

template <class F, Part part, class V, class... Inputs>
QG_INLINE V evaluate(Options<V> options, Inputs... inputs) {
  if constexpr (part == Part::Value) {
    return F::value(inputs..., options);
  } else if constexpr (part == Part::GradA) {
    return F::grad_a(inputs..., options);
  } else {
    return F::grad_b(inputs..., options);
  }
}

}  // namespace qg
