// Ops that see the same memory in another way.
#pragma once

#include "autograd/views.h"
#include "kernels/reduce.h"

namespace qg {

// One size may be -1. `reshape` copies where `view` would fail.
Tensor view(const Tensor& x, const Shape& shape);
Tensor reshape(const Tensor& x, const Shape& shape);
Tensor flatten(const Tensor& x, int64_t first, int64_t last);
Tensor squeeze(const Tensor& x, DimSet dims);
Tensor unsqueeze(const Tensor& x, int64_t dim);

Tensor permute(const Tensor& x, const Shape& order);
Tensor transpose(const Tensor& x, int64_t first, int64_t second);
Tensor expand(const Tensor& x, const Shape& shape);
Tensor as_strided(const Tensor& x, const Window& window);

// Builds a view of part of a tensor, one dimension of the source at a time.
class Selection {
 public:
  Selection(const char* op, const Tensor& source);

  int source_dim() const { return dim_; }
  int result_dim() const { return window_.shape.size(); }

  void keep(int dims = 1);
  void pick(int64_t index);
  void slice(int64_t start, int64_t stop, int64_t step);  // bounds are clamped, as in Python
  void add_axis();
  Tensor finish();

 private:
  void take(int64_t start, int64_t length, int64_t step);

  const char* op_;
  const Tensor& source_;
  const Shape packed_strides_;
  int dim_ = 0;
  Window window_;
  Window packed_window_;  // the same part of a contiguous tensor, such as the gradient
};

Tensor select(const Tensor& x, int64_t dim, int64_t index);
Tensor narrow(const Tensor& x, int64_t dim, int64_t start, int64_t length);

}  // namespace qg
