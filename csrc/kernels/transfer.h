// Moves data between the host and the GPU, without history.
#pragma once

#include "core/tensor.h"

namespace qg {

// The tensors are on different devices, and otherwise alike: contiguous, of one dtype and size.
// A copy to the host waits for the GPU, and raises any error that its kernels have found.
void transfer(const Tensor& target, const Tensor& source);

// Waits for the GPU, and raises any error that its kernels have found.
void synchronize();

}  // namespace qg
