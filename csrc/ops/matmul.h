// Matrix products.
#pragma once

#include "core/tensor.h"

namespace qg {

Tensor matmul(const Tensor& a, const Tensor& b);

// x @ weight.T + bias; the bias is optional.
Tensor linear(const Tensor& x, const Tensor& weight, const Tensor& bias);

}  // namespace qg
