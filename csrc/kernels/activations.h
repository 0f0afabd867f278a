// Activation functions and their derivatives. Each lets NaN through and is finite where its limit
// is.
#pragma once

#include "kernels/formula.h"

namespace qg::formula {

struct Relu : UnaryFromOutput {
  static constexpr const char* name = "relu";
  static constexpr Domain domain = Domain::Number;
  QG_FORMULA value(V x, Options<V>) { return at_least(x, V{}); }
  QG_FORMULA grad_a(V grad, V y, Options<V>) { return y <= 0 ? V{} : grad; }
};

struct Sigmoid : UnaryFromOutput {
  static constexpr const char* name = "sigmoid";
  QG_FORMULA value(V x, Options<V>) { return logistic(x); }
  QG_FORMULA grad_a(V grad, V y, Options<V>) { return grad * (1 - y) * y; }
};

struct Tanh : UnaryFromOutput {
  static constexpr const char* name = "tanh";
  QG_FORMULA value(V x, Options<V>) { return Math<V>::tanh(x); }
  QG_FORMULA grad_a(V grad, V y, Options<V>) { return grad * (1 - y * y); }
};

// alpha: the slope below zero.
struct LeakyRelu : Unary {
  static constexpr const char* name = "leaky_relu";
  QG_FORMULA value(V x, Options<V> o) { return x < 0 ? weighted(o.alpha, x) : x; }
  QG_FORMULA grad_a(V grad, V x, Options<V> o) { return x > 0 ? grad : grad * o.alpha; }
};

// alpha: minus the limit at -inf.
struct Elu : Unary {
  static constexpr const char* name = "elu";
  QG_FORMULA value(V x, Options<V> o) { return x > 0 ? x : o.alpha * Math<V>::expm1(x); }
  QG_FORMULA grad_a(V grad, V x, Options<V> o) {
    return x > 0 ? grad : grad * o.alpha * Math<V>::exp(x);
  }
};

struct Gelu : Unary {
  static constexpr const char* name = "gelu";
  QG_FORMULA normal_cdf(V x) { return 0.5f * Math<V>::erfc(x * constant<V>(-0.7071067811865476)); }
  QG_FORMULA value(V x, Options<V>) { return weighted(normal_cdf(x), x); }
  QG_FORMULA grad_a(V grad, V x, Options<V>) {
    // Written as erfc has it, so that the two share one exponential.
    const V z = x * constant<V>(-0.7071067811865476);
    const V density = constant<V>(0.3989422804014327) * Math<V>::exp(-z * z);
    return grad * (normal_cdf(x) + weighted(density, x));
  }
};

// Uses (1 + tanh(u)) / 2 = logistic(2u), which does not cancel for negative x.
struct GeluTanh : Unary {
  static constexpr const char* name = "gelu";
  static constexpr double kLinear = 2 * 0.7978845608028654, kCubic = kLinear * 0.044715;
  QG_FORMULA gate(V x) {
    return logistic(x * (constant<V>(kLinear) + constant<V>(kCubic) * x * x));
  }
  QG_FORMULA value(V x, Options<V>) { return weighted(gate(x), x); }
  QG_FORMULA grad_a(V grad, V x, Options<V>) {
    const V s = gate(x);
    const V inner_slope = constant<V>(kLinear) + constant<V>(3 * kCubic) * x * x;
    // 1 - s would cancel for large x.
    return grad * (s + weighted(s * gate(-x), x * inner_slope));
  }
};

struct Silu : Unary {
  static constexpr const char* name = "silu";
  QG_FORMULA value(V x, Options<V>) { return weighted(logistic(x), x); }
  QG_FORMULA grad_a(V grad, V x, Options<V>) {
    const V s = logistic(x);
    return grad * (s + weighted(s * (1 - s), x));
  }
};

// alpha: the sharpness; beta: the threshold above which the function is the identity.
struct Softplus : Unary {
  static constexpr const char* name = "softplus";
  QG_FORMULA value(V x, Options<V> o) {
    return x * o.alpha > o.beta ? x : log_one_plus_exp(x * o.alpha) / o.alpha;
  }
  QG_FORMULA grad_a(V grad, V x, Options<V> o) {
    return x * o.alpha > o.beta ? grad : grad * logistic(x * o.alpha);
  }
};

}  // namespace qg::formula
