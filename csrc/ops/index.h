// Indexing and assignment, with integers, slices, index tensors and masks.
#pragma once

#include <variant>
#include <vector>

#include "kernels/map.h"

namespace qg {

struct Slice {
  int64_t start, stop, step;
};
struct NewAxis {};
struct Ellipsis {};
using Subscript = std::variant<int64_t, Slice, NewAxis, Ellipsis, Tensor>;

Tensor get_item(const Tensor& x, std::span<const Subscript> subscripts);
void set_item(const Tensor& x, std::span<const Subscript> subscripts, const Operand& value);

Tensor index_select(const Tensor& x, int64_t dim, const Tensor& index);
Tensor gather(const Tensor& x, int64_t dim, const Tensor& index);

// For each dimension, the coordinates of the non-zero elements.
std::vector<Tensor> nonzero(const Tensor& x);

}  // namespace qg
