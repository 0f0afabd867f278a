// The optimizers' update rules, for one element of a parameter.
#pragma once

#include <cstdint>
#include <utility>

#include "kernels/math.h"

namespace qg {

enum class UpdateRule : uint8_t { Sgd, Adagrad, RmsProp, Adadelta, Adam };

inline constexpr int kMaxUpdateStates = 3;

// One step's coefficients for one parameter, worked out in double on the host.
// A running average is `keep * average + take * sample`.
template <class T>
struct UpdateSettings {
  T rate;
  T grad_sign;     // -1 to maximise
  T weight_decay;  // added to the gradient
  T shrink;        // multiplies the parameter: decoupled weight decay
  T eps;
  T keep1, take1;  // first moment, or momentum
  T keep2, take2;  // second moment
  T unbias2;       // multiplies the root of the second moment
};

// Optional state is chosen at compile time by `variant`, a bit for each optional slot.
namespace update {

struct Sgd {
  static constexpr unsigned kMomentum = 1, kNesterov = 2;
  static constexpr unsigned variants = 4;
  static constexpr unsigned slots(unsigned variant) { return variant & kMomentum; }

  template <unsigned variant, class V>
  QG_INLINE static V direction(V grad, V* state, const UpdateSettings<V>& s) {
    if constexpr (variant & kMomentum) {
      state[0] = s.keep1 * state[0] + s.take1 * grad;
      return variant & kNesterov ? grad + s.keep1 * state[0] : state[0];
    }
    return grad;
  }
};

struct Adagrad {
  static constexpr unsigned variants = 1;
  static constexpr unsigned slots(unsigned) { return 1; }

  template <unsigned, class V>
  QG_INLINE static V direction(V grad, V* state, const UpdateSettings<V>& s) {
    state[0] += grad * grad;
    return grad / (Math<V>::sqrt(state[0]) + s.eps);
  }
};

// State: mean square, momentum, mean gradient.
struct RmsProp {
  static constexpr unsigned kMomentum = 1, kCentered = 2;
  static constexpr unsigned variants = 4;
  static constexpr unsigned slots(unsigned variant) { return 1 | variant << 1; }

  template <unsigned variant, class V>
  QG_INLINE static V direction(V grad, V* state, const UpdateSettings<V>& s) {
    V spread = state[0] = s.keep2 * state[0] + s.take2 * grad * grad;
    if constexpr (variant & kCentered) {
      state[2] = s.keep2 * state[2] + s.take2 * grad;
      spread = at_least(spread - state[2] * state[2], V{});
    }
    const V scaled = grad / (Math<V>::sqrt(spread) + s.eps);
    if constexpr (variant & kMomentum) return state[1] = s.keep1 * state[1] + scaled;
    return scaled;
  }
};

// State: mean square of gradients, mean square of steps.
struct Adadelta {
  static constexpr unsigned variants = 1;
  static constexpr unsigned slots(unsigned) { return 3; }

  template <unsigned, class V>
  QG_INLINE static V direction(V grad, V* state, const UpdateSettings<V>& s) {
    state[0] = s.keep2 * state[0] + s.take2 * grad * grad;
    const V delta = Math<V>::sqrt((state[1] + s.eps) / (state[0] + s.eps)) * grad;
    state[1] = s.keep2 * state[1] + s.take2 * delta * delta;
    return delta;
  }
};

// State: first moment, second moment, largest second moment.
struct Adam {
  static constexpr unsigned kAmsgrad = 1;
  static constexpr unsigned variants = 2;
  static constexpr unsigned slots(unsigned variant) { return 3 | variant << 2; }

  template <unsigned variant, class V>
  QG_INLINE static V direction(V grad, V* state, const UpdateSettings<V>& s) {
    state[0] = s.keep1 * state[0] + s.take1 * grad;
    V spread = state[1] = s.keep2 * state[1] + s.take2 * grad * grad;
    if constexpr (variant & kAmsgrad) spread = state[2] = at_least(spread, state[2]);
    return state[0] / (Math<V>::sqrt(spread) * s.unbias2 + s.eps);
  }
};

}  // namespace update

template <class Rule, unsigned variant, class V>
QG_INLINE V updated(V parameter, V grad, V* state, const UpdateSettings<V>& s) {
  grad = s.grad_sign * grad + weighted(s.weight_decay, parameter);
  return s.shrink * parameter - s.rate * Rule::template direction<variant>(grad, state, s);
}

template <class V>
QG_INLINE UpdateSettings<V> settings_as(const UpdateSettings<double>& s) {
  return {constant<V>(s.rate),   constant<V>(s.grad_sign), constant<V>(s.weight_decay),
          constant<V>(s.shrink), constant<V>(s.eps),       constant<V>(s.keep1),
          constant<V>(s.take1),  constant<V>(s.keep2),     constant<V>(s.take2),
          constant<V>(s.unbias2)};
}

// Calls `body.operator()<Rule, variant>()`.
template <class Body>
void with_update_rule(UpdateRule rule, unsigned variant, Body&& body) {
  const auto pick = [&]<class Rule>() {
    [&]<unsigned... all>(std::integer_sequence<unsigned, all...>) {
      ((variant == all ? body.template operator()<Rule, all>() : void()), ...);
    }(std::make_integer_sequence<unsigned, Rule::variants>());
  };
  switch (rule) {
    case UpdateRule::Sgd:
      return pick.template operator()<update::Sgd>();
    case UpdateRule::Adagrad:
      return pick.template operator()<update::Adagrad>();
    case UpdateRule::RmsProp:
      return pick.template operator()<update::RmsProp>();
    case UpdateRule::Adadelta:
      return pick.template operator()<update::Adadelta>();
    case UpdateRule::Adam:
      return pick.template operator()<update::Adam>();
  }
}

}  // namespace qg
