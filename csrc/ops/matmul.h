// Matrix products.
#pragma once

#include "core/tensor.h"
#include "kernels/args.h"

namespace qg {

Tensor matmul(const Tensor& a, const Tensor& b);

// activation(x @ weight.T + bias). The bias is optional; the activation is Relu, Sigmoid or Tanh.
Tensor linear(const Tensor& x, const Tensor& weight, const Tensor& bias,
              FormulaId activation = kNoActivation);

}  // namespace qg
