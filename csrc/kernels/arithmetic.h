// Arithmetic, comparisons and elementary functions, with their derivatives.
#pragma once

#include "kernels/formula.h"

namespace qg::formula {

struct UnaryNumber : Unary {
  static constexpr Domain domain = Domain::Number;
};
struct BinaryNumber : Binary {
  static constexpr Domain domain = Domain::Number;
};

// The conversion between dtypes happens as operands are loaded and stored.
struct Copy : UnaryNumber {
  static constexpr const char* name = "copy";
  static constexpr bool passes_grad = true;
  static constexpr unsigned reads_a = kNothing;
  QG_FORMULA value(V x, Options<V>) { return x; }
};

struct Neg : UnaryNumber {
  static constexpr const char* name = "neg";
  static constexpr unsigned reads_a = kNothing;
  QG_FORMULA value(V x, Options<V>) { return -x; }
  QG_FORMULA grad_a(V grad, V, Options<V>) { return -grad; }
};

struct Piecewise : UnaryNumber {
  static constexpr unsigned reads_a = kNothing;
  QG_FORMULA grad_a(V, V, Options<V>) { return V{}; }
};

struct Sign : Piecewise {
  static constexpr const char* name = "sign";
  QG_FORMULA value(V x, Options<V>) { return indicator<V>(x > 0) - indicator<V>(x < 0); }
};
struct Floor : Piecewise {
  static constexpr const char* name = "floor";
  QG_FORMULA value(V x, Options<V>) { return Math<V>::floor(x); }
};
struct Ceil : Piecewise {
  static constexpr const char* name = "ceil";
  QG_FORMULA value(V x, Options<V>) { return Math<V>::ceil(x); }
};
struct Round : Piecewise {
  static constexpr const char* name = "round";
  QG_FORMULA value(V x, Options<V>) { return Math<V>::round(x); }
};
struct Trunc : Piecewise {
  static constexpr const char* name = "trunc";
  QG_FORMULA value(V x, Options<V>) { return Math<V>::trunc(x); }
};

struct Abs : UnaryNumber {
  static constexpr const char* name = "abs";
  QG_FORMULA value(V x, Options<V>) { return Math<V>::abs(x); }
  QG_FORMULA grad_a(V grad, V x, Options<V> o) { return grad * Sign::value(x, o); }
};

struct Square : UnaryNumber {
  static constexpr const char* name = "square";
  QG_FORMULA value(V x, Options<V>) { return x * x; }
  QG_FORMULA grad_a(V grad, V x, Options<V>) { return grad * 2 * x; }
};

// alpha: a whole exponent from 1 to 8.
struct SmallPower : Unary {
  static constexpr const char* name = "pow";
  QG_FORMULA raised(V x, V exponent) {
    V result = constant<V>(1);
    for (int factors = 1; factors <= 8; ++factors)
      result = exponent >= constant<V>(factors) ? result * x : result;
    return result;
  }
  QG_FORMULA value(V x, Options<V> o) { return raised(x, o.alpha); }
  QG_FORMULA grad_a(V grad, V x, Options<V> o) { return grad * o.alpha * raised(x, o.alpha - 1); }
};

struct Sqrt : UnaryFromOutput {
  static constexpr const char* name = "sqrt";
  QG_FORMULA value(V x, Options<V>) { return Math<V>::sqrt(x); }
  QG_FORMULA grad_a(V grad, V y, Options<V>) { return grad / (2 * y); }
};

struct Rsqrt : UnaryFromOutput {
  static constexpr const char* name = "rsqrt";
  QG_FORMULA value(V x, Options<V>) { return 1 / Math<V>::sqrt(x); }
  QG_FORMULA grad_a(V grad, V y, Options<V>) { return grad * -0.5f * y * y * y; }
};

struct Reciprocal : UnaryFromOutput {
  static constexpr const char* name = "reciprocal";
  QG_FORMULA value(V x, Options<V>) { return 1 / x; }
  QG_FORMULA grad_a(V grad, V y, Options<V>) { return -grad * y * y; }
};

struct Exp : UnaryFromOutput {
  static constexpr const char* name = "exp";
  QG_FORMULA value(V x, Options<V>) { return Math<V>::exp(x); }
  QG_FORMULA grad_a(V grad, V y, Options<V>) { return grad * y; }
};

struct Expm1 : UnaryFromOutput {
  static constexpr const char* name = "expm1";
  QG_FORMULA value(V x, Options<V>) { return Math<V>::expm1(x); }
  QG_FORMULA grad_a(V grad, V y, Options<V>) { return grad * (y + 1); }
};

struct Log : Unary {
  static constexpr const char* name = "log";
  QG_FORMULA value(V x, Options<V>) { return Math<V>::log(x); }
  QG_FORMULA grad_a(V grad, V x, Options<V>) { return grad / x; }
};

struct Log1p : Unary {
  static constexpr const char* name = "log1p";
  QG_FORMULA value(V x, Options<V>) { return Math<V>::log1p(x); }
  QG_FORMULA grad_a(V grad, V x, Options<V>) { return grad / (x + 1); }
};

struct Sin : Unary {
  static constexpr const char* name = "sin";
  QG_FORMULA value(V x, Options<V>) { return Math<V>::sin(x); }
  QG_FORMULA grad_a(V grad, V x, Options<V>) { return grad * Math<V>::cos(x); }
};

struct Cos : Unary {
  static constexpr const char* name = "cos";
  QG_FORMULA value(V x, Options<V>) { return Math<V>::cos(x); }
  QG_FORMULA grad_a(V grad, V x, Options<V>) { return -grad * Math<V>::sin(x); }
};

// a + alpha * b
struct Add : BinaryNumber {
  static constexpr const char* name = "add";
  static constexpr bool passes_grad = true;
  static constexpr unsigned reads_a = kNothing, reads_b = kNothing;
  QG_FORMULA value(V a, V b, Options<V> o) { return a + o.alpha * b; }
  QG_FORMULA grad_b(V grad, V, V, Options<V> o) { return grad * o.alpha; }
};

// a - alpha * b
struct Sub : Add {
  static constexpr const char* name = "sub";
  QG_FORMULA value(V a, V b, Options<V> o) { return a - o.alpha * b; }
  QG_FORMULA grad_b(V grad, V, V, Options<V> o) { return -grad * o.alpha; }
};

struct Mul : BinaryNumber {
  static constexpr const char* name = "mul";
  static constexpr unsigned reads_a = kB, reads_b = kA;
  QG_FORMULA value(V a, V b, Options<V>) { return a * b; }
  QG_FORMULA grad_a(V grad, V, V b, Options<V>) { return grad * b; }
  QG_FORMULA grad_b(V grad, V a, V, Options<V>) { return grad * a; }
};

struct Div : Binary {
  static constexpr const char* name = "div";
  static constexpr unsigned reads_a = kB;
  QG_FORMULA value(V a, V b, Options<V>) { return a / b; }
  QG_FORMULA grad_a(V grad, V, V b, Options<V>) { return grad / b; }
  QG_FORMULA grad_b(V grad, V a, V b, Options<V>) { return -grad * (a / b / b); }
};

struct Quotient : BinaryNumber {
  static constexpr unsigned reads_a = kNothing, reads_b = kNothing;
  QG_FORMULA grad_a(V, V, V, Options<V>) { return V{}; }
  QG_FORMULA grad_b(V, V, V, Options<V>) { return V{}; }
};

struct TruncDivide : Quotient {
  static constexpr const char* name = "div";
  QG_FORMULA value(V a, V b, Options<V>) {
    if constexpr (kIsFloating<V>) {
      return Math<V>::trunc(a / b);
    } else {
      // Hardware traps on a zero divisor (refused by the op, but present in padding lanes)
      // and on the most negative integer over -1.
      const V one = constant<V>(1);
      const V divisor = b == 0 ? one : b;
      if constexpr (std::is_signed_v<ElementOf<V>>)
        return b == -1 ? -a : a / (b == -1 ? one : divisor);
      return a / divisor;
    }
  }
};

struct FloorDivide : Quotient {
  static constexpr const char* name = "floor_divide";
  QG_FORMULA truncated_remainder(V a, V b) {
    if constexpr (kIsFloating<V>) {
      return Math<V>::fmod(a, b);
    } else {
      return a - b * TruncDivide::value(a, b, Options<V>{});
    }
  }
  // 1 where rounding towards zero is not rounding down.
  QG_FORMULA borrow(V rest, V b) { return rest != 0 ? indicator<V>((rest < 0) != (b < 0)) : V{}; }
  QG_FORMULA value(V a, V b, Options<V> o) {
    const V rest = truncated_remainder(a, b);
    if constexpr (kIsFloating<V>) {
      return b == 0 ? a / b : Math<V>::round((a - rest) / b) - borrow(rest, b);
    } else {
      return TruncDivide::value(a, b, o) - borrow(rest, b);
    }
  }
};

// Takes the sign of the divisor, as in Python.
struct Remainder : BinaryNumber {
  static constexpr const char* name = "remainder";
  static constexpr bool passes_grad = true;
  static constexpr unsigned reads_a = kNothing;
  QG_FORMULA value(V a, V b, Options<V>) {
    const V rest = FloorDivide::truncated_remainder(a, b);
    return rest + weighted(FloorDivide::borrow(rest, b), b);
  }
  QG_FORMULA grad_b(V grad, V a, V b, Options<V> o) { return -grad * FloorDivide::value(a, b, o); }
};

struct Pow : BinaryNumber {
  static constexpr const char* name = "pow";
  QG_FORMULA value(V a, V b, Options<V>) { return Math<V>::pow(a, b); }
  QG_FORMULA grad_a(V grad, V a, V b, Options<V>) {
    return grad * weighted(b, Math<V>::pow(a, b - 1));
  }
  QG_FORMULA grad_b(V grad, V a, V b, Options<V>) {
    const V slope = Math<V>::pow(a, b) * Math<V>::log(a);
    return grad * (a == 0 && b >= 0 ? V{} : slope);
  }
};

// A tie shares the gradient equally.
struct Maximum : BinaryNumber {
  static constexpr const char* name = "maximum";
  QG_FORMULA value(V a, V b, Options<V>) { return b != b ? b : at_least(a, b); }
  QG_FORMULA grad_a(V grad, V a, V b, Options<V>) { return a == b ? grad / 2 : a < b ? V{} : grad; }
  QG_FORMULA grad_b(V grad, V a, V b, Options<V> o) { return grad_a(grad, b, a, o); }
};

struct Minimum : BinaryNumber {
  static constexpr const char* name = "minimum";
  QG_FORMULA value(V a, V b, Options<V>) { return b != b ? b : at_most(a, b); }
  QG_FORMULA grad_a(V grad, V a, V b, Options<V> o) { return Maximum::grad_b(grad, a, b, o); }
  QG_FORMULA grad_b(V grad, V a, V b, Options<V> o) { return Maximum::grad_a(grad, a, b, o); }
};

// As Maximum and Minimum, but a tie gives the whole gradient to the clamped value.
struct ClampMin : Maximum {
  static constexpr const char* name = "clamp";
  QG_FORMULA grad_a(V grad, V a, V b, Options<V>) { return a >= b ? grad : V{}; }
  QG_FORMULA grad_b(V grad, V a, V b, Options<V>) { return a < b ? grad : V{}; }
};

struct ClampMax : Minimum {
  static constexpr const char* name = "clamp";
  QG_FORMULA grad_a(V grad, V a, V b, Options<V>) { return a <= b ? grad : V{}; }
  QG_FORMULA grad_b(V grad, V a, V b, Options<V>) { return a > b ? grad : V{}; }
};

struct Where : Formula {
  static constexpr const char* name = "where";
  static constexpr int arity = 3;
  static constexpr Domain domain = Domain::Number;
  QG_FORMULA value(V condition, V a, V b, Options<V>) { return condition != 0 ? a : b; }
};

#define QG_PREDICATE(Type, op_name, condition)                                 \
  struct Type : BinaryNumber {                                                 \
    static constexpr const char* name = op_name;                               \
    static constexpr bool is_predicate = true;                                 \
    QG_FORMULA value(V a, V b, Options<V>) { return indicator<V>(condition); } \
  }
QG_PREDICATE(Equal, "eq", a == b);
QG_PREDICATE(NotEqual, "ne", a != b);
QG_PREDICATE(Less, "lt", a < b);
QG_PREDICATE(LessEqual, "le", a <= b);
QG_PREDICATE(Greater, "gt", a > b);
QG_PREDICATE(GreaterEqual, "ge", a >= b);
QG_PREDICATE(LogicalAnd, "logical_and", a != 0 && b != 0);
QG_PREDICATE(LogicalOr, "logical_or", a != 0 || b != 0);
QG_PREDICATE(LogicalXor, "logical_xor", (a != 0) != (b != 0));
#undef QG_PREDICATE

struct Bitwise : Binary {
  static constexpr Domain domain = Domain::Integer;
};
struct BitwiseAnd : Bitwise {
  static constexpr const char* name = "bitwise_and";
  QG_FORMULA value(V a, V b, Options<V>) { return a & b; }
};
struct BitwiseOr : Bitwise {
  static constexpr const char* name = "bitwise_or";
  QG_FORMULA value(V a, V b, Options<V>) { return a | b; }
};
struct BitwiseXor : Bitwise {
  static constexpr const char* name = "bitwise_xor";
  QG_FORMULA value(V a, V b, Options<V>) { return a ^ b; }
};

}  // namespace qg::formula
