// Checks of arguments that several ops share.
#pragma once

#include <optional>

#include "kernels/map.h"

namespace qg {

// Whether an integer dtype can hold the number's whole part. Floats and bool hold any.
bool fits(Scalar number, DType dtype);
void check_fits(const char* op, Scalar number, DType dtype);

// An optional `tensor` must have the dtype and device of the op's `input`.
void check_alike(const char* op, const char* what, const Tensor& tensor, const Tensor& input);

// An optional `tensor` must be a vector of `length` elements, otherwise like `input`.
void check_vector(const char* op, const char* what, const Tensor& tensor, int64_t length,
                  const Tensor& input);

// These look at values, in contiguous tensors; labels and indices are int64.
void check_labels(const char* op, const char* what, const Tensor& labels, int64_t count,
                  std::optional<int64_t> ignored = {});
void check_indices(const char* op, const Tensor& indices, int64_t size);
void check_probabilities(const char* op, const char* what, const Tensor& values);

void check_divisor(const char* op, const Operand& divisor);

}  // namespace qg
