// The conventions of an elementwise formula.
//
// A formula is a struct with a `name`, an `arity` and a static `value(inputs..., options)`.
// A differentiable unary formula adds `grad_a(grad, saved, options)`, where `saved` is its input
// or its output as `reads_a` says. A binary one adds `grad_a` and `grad_b(grad, a, b, options)`.
#pragma once

#include "kernels/math.h"

namespace qg {

// Up to two numbers that configure a formula, such as a slope or a threshold.
template <class V>
struct Options {
  V alpha, beta;
};

enum class Domain {
  Real,     // integers are converted to float32
  Number,   // any dtype
  Integer,  // integers and bool
};

// Which tensors a gradient needs, and so which the tape keeps.
enum Reads : unsigned { kNothing = 0, kA = 1, kB = 2, kOutput = 4 };

struct Formula {
  static constexpr Domain domain = Domain::Real;
  static constexpr bool is_predicate = false;  // gives bool, and has no gradient
  static constexpr bool passes_grad = false;   // grad_a is the incoming gradient itself
  static constexpr unsigned reads_a = kA, reads_b = kA | kB;
};

struct Unary : Formula {
  static constexpr int arity = 1;
};
struct UnaryFromOutput : Unary {
  static constexpr unsigned reads_a = kOutput;
};
struct Binary : Formula {
  static constexpr int arity = 2;
  static constexpr unsigned reads_a = kA | kB;
};

#define QG_FORMULA   \
  template <class V> \
  QG_INLINE static V

}  // namespace qg
