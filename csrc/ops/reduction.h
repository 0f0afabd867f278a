// Ops that reduce or normalise along dimensions.
#pragma once

#include "kernels/reduce.h"

namespace qg {

Tensor sum(const Tensor& x, DimSet dims, bool keepdim);
Tensor mean(const Tensor& x, DimSet dims, bool keepdim);
Tensor prod(const Tensor& x, DimSet dims, bool keepdim);

// Equal extremes share the gradient.
Tensor amax(const Tensor& x, DimSet dims, bool keepdim);
Tensor amin(const Tensor& x, DimSet dims, bool keepdim);

// The first position of the extreme, counted across all of `dims`.
Tensor argmax(const Tensor& x, DimSet dims, bool keepdim);
Tensor argmin(const Tensor& x, DimSet dims, bool keepdim);

Tensor any(const Tensor& x, DimSet dims, bool keepdim);
Tensor all(const Tensor& x, DimSet dims, bool keepdim);

Tensor softmax(const Tensor& x, int64_t dim, bool logarithm);

}  // namespace qg
