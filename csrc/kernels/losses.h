// Loss terms of a prediction `a` and a target `b`, with their derivatives.
#pragma once

#include "kernels/arithmetic.h"

namespace qg::formula {

// A loss that depends only on a - b.
template <class Loss>
struct OfDifference : Binary {
  QG_FORMULA value(V a, V b, Options<V> o) { return Loss::term(a - b, o); }
  QG_FORMULA grad_a(V grad, V a, V b, Options<V> o) { return grad * Loss::slope(a - b, o); }
  QG_FORMULA grad_b(V grad, V a, V b, Options<V> o) { return -grad_a(grad, a, b, o); }
};

struct L1 : OfDifference<L1> {
  static constexpr const char* name = "l1_loss";
  QG_FORMULA term(V d, Options<V>) { return Math<V>::abs(d); }
  QG_FORMULA slope(V d, Options<V> o) { return Sign::value(d, o); }
};

struct Mse : OfDifference<Mse> {
  static constexpr const char* name = "mse_loss";
  QG_FORMULA term(V d, Options<V>) { return d * d; }
  QG_FORMULA slope(V d, Options<V>) { return 2 * d; }
};

// alpha: where the quadratic part ends; it is positive.
struct Huber : OfDifference<Huber> {
  static constexpr const char* name = "huber_loss";
  QG_FORMULA term(V d, Options<V> o) {
    const V distance = Math<V>::abs(d);
    return distance < o.alpha ? 0.5f * d * d : o.alpha * (distance - 0.5f * o.alpha);
  }
  QG_FORMULA slope(V d, Options<V> o) { return at_most(at_least(d, -o.alpha), o.alpha); }
};

struct SmoothL1 : OfDifference<SmoothL1> {
  static constexpr const char* name = "smooth_l1_loss";
  QG_FORMULA term(V d, Options<V> o) { return Huber::term(d, o) / o.alpha; }
  QG_FORMULA slope(V d, Options<V> o) { return Huber::slope(d, o) / o.alpha; }
};

// The bounds on the logarithms and on the divisor are PyTorch's.
struct Bce : Binary {
  static constexpr const char* name = "binary_cross_entropy";
  QG_FORMULA log_p(V p) { return at_least(Math<V>::log(p), constant<V>(-100)); }
  QG_FORMULA log_not_p(V p) { return at_least(Math<V>::log1p(-p), constant<V>(-100)); }
  QG_FORMULA value(V p, V y, Options<V>) { return (y - 1) * log_not_p(p) - y * log_p(p); }
  QG_FORMULA grad_a(V grad, V p, V y, Options<V>) {
    return grad * (p - y) / at_least((1 - p) * p, constant<V>(1e-12));
  }
  QG_FORMULA grad_b(V grad, V p, V, Options<V>) { return grad * (log_not_p(p) - log_p(p)); }
};

struct BceWithLogits : Binary {
  static constexpr const char* name = "binary_cross_entropy_with_logits";
  QG_FORMULA value(V x, V y, Options<V>) {
    return weighted(x > 0 ? 1 - y : -y, x) + log_one_plus_exp(-Math<V>::abs(x));
  }
  QG_FORMULA grad_a(V grad, V x, V y, Options<V>) { return grad * (logistic(x) - y); }
  QG_FORMULA grad_b(V grad, V x, V, Options<V>) { return -grad * x; }
};

}  // namespace qg::formula
