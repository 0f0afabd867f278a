// Reduction launches on tensors, without history.
#pragma once

#include "core/tensor.h"
#include "kernels/args.h"

namespace qg {

// A set of dimensions, one bit each.
using DimSet = unsigned;
inline constexpr DimSet kAllDims = ~0u;

constexpr bool contains(DimSet dims, int dim) { return dims >> dim & 1; }

Shape reduced_shape(const Shape& shape, DimSet dims, bool keepdim);

// How many elements go into each result.
int64_t reduced_count(const Shape& shape, DimSet dims);

Tensor reduced(const Tensor& x, Reduction reduction, DimSet dims, bool keepdim, double divisor = 1);

// Undoes broadcasting from `shape`.
Tensor summed_to(const Tensor& x, const Shape& shape);

}  // namespace qg
