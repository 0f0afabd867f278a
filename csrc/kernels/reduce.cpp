#include "kernels/reduce.h"

#include <optional>

#include "kernels/launch.h"
#include "kernels/map.h"

namespace qg {
namespace {

// Fails unless the reduced dimensions are neighbours.
std::optional<Axis> as_axis(const Shape& shape, DimSet dims) {
  Axis axis = {1, 1, 1};
  for (int d = 0; d < shape.size(); ++d) {
    if (shape[d] == 1) continue;
    if (contains(dims, d) && axis.inner != 1) return std::nullopt;
    (contains(dims, d) ? axis.length : axis.length == 1 ? axis.outer : axis.inner) *= shape[d];
  }
  return axis;
}

Tensor with_dims_last(const Tensor& x, DimSet dims) {
  Shape shape, strides;
  for (const bool last : {false, true}) {
    for (int d = 0; d < x.ndim(); ++d) {
      if (contains(dims, d) != last) continue;
      shape.push_back(x.size(d));
      strides.push_back(x.stride(d));
    }
  }
  return x.alias(shape, strides, x->offset);
}

DType result_dtype(Reduction reduction, DType dtype) {
  if (reduction >= Reduction::ArgMax) return DType::Int64;
  return reduction <= Reduction::Prod ? promote(dtype, DType::Int64) : dtype;
}

}  // namespace

Shape reduced_shape(const Shape& shape, DimSet dims, bool keepdim) {
  Shape result;
  for (int d = 0; d < shape.size(); ++d)
    if (keepdim || !contains(dims, d)) result.push_back(contains(dims, d) ? 1 : shape[d]);
  return result;
}

int64_t reduced_count(const Shape& shape, DimSet dims) {
  return reduced_shape(shape, ~dims, false).product();
}

Tensor reduced(const Tensor& x, Reduction reduction, DimSet dims, bool keepdim, double divisor) {
  Tensor out =
      x.new_empty(reduced_shape(x.shape(), dims, keepdim), result_dtype(reduction, x.dtype()));
  if (out.numel() == 0) return out;
  const std::optional<Axis> direct = x.is_contiguous() ? as_axis(x.shape(), dims) : std::nullopt;
  const Tensor source = direct ? x : packed(with_dims_last(x, dims));
  const Axis axis = direct ? *direct : Axis{out.numel(), reduced_count(x.shape(), dims), 1};
  launch(x.device(), ReduceArgs{axis, reduction, x.dtype(), source.data(), out.data(), divisor});
  return out;
}

Tensor summed_to(const Tensor& x, const Shape& shape) {
  if (x.shape() == shape) return x;
  const int extra = x.ndim() - shape.size();
  DimSet dims = 0;
  for (int d = 0; d < x.ndim(); ++d)
    if (d < extra || shape[d - extra] != x.size(d)) dims |= 1u << d;
  const bool adds_nothing = x.is_contiguous() && x.numel() == shape.product();
  const Tensor sum = adds_nothing ? x : reduced(x, Reduction::Sum, dims, false);
  return sum.shape() == shape ? sum : sum.alias(shape, contiguous_strides(shape), sum->offset);
}

}  // namespace qg
