// Batch normalisation over dimension 1.
#pragma once

#include "core/tensor.h"

namespace qg {

// All tensors but `x` are optional, though evaluation needs the running statistics.
Tensor batch_norm(const Tensor& x, const Tensor& running_mean, const Tensor& running_var,
                  const Tensor& weight, const Tensor& bias, bool training, double momentum,
                  double eps);

}  // namespace qg
