// Large products through cuBLAS, which is loaded on first need if it is installed.
#pragma once

#include "kernels/args.h"

namespace qg::cuda {

// Queues a @ b, without the bias or activation, if cuBLAS is there and suits the product.
bool try_cublas(const GemmArgs& args);

}  // namespace qg::cuda
