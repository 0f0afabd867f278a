// Elementwise ops: broadcasting, type promotion and gradients for every formula.
#pragma once

#include <optional>

#include "kernels/map.h"

namespace qg {

// A formula with its options.
struct Function {
  FormulaId formula;
  Scalar alpha = 1, beta = 0;
};

// PyTorch's rule: tensors with dimensions outrank 0-d tensors, which outrank numbers, and a lower
// rank counts only if it is of a higher category.
DType result_type(const Operand& a, const Operand& b);

const char* name(FormulaId formula);

// `b` is ignored by a unary formula.
Tensor apply(const Function& function, const Operand& a, const Operand& b = {});
Tensor apply_in_place(const Function& function, const Tensor& a, const Operand& b = {});

template <class F>
Tensor apply(const Operand& a, const Operand& b = {}) {
  return apply({id_of<F>}, a, b);
}

// Records `out` as the function of `a` and `b`, summed and divided by `divisor` if `out` is smaller
// than they are.
void record_function(const Function& function, DType compute, const Tensor& out, const Operand& a,
                     const Operand& b, double divisor = 1);

// The cheapest function that raises to this power.
Function power_function(const Operand& base, const Operand& exponent);

Tensor where(const Tensor& condition, const Operand& a, const Operand& b);

}  // namespace qg
