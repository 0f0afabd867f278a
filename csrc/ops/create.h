// Tensors from numbers, and numbers from tensors.
#pragma once

#include "core/tensor.h"

namespace qg {

// 0, 1, ..., count - 1 as int64.
Tensor iota(int64_t count, Device device);

// The value of a tensor with one element.
Scalar item(const Tensor& x);

}  // namespace qg
