#include "ops/reduction.h"

#include "core/error.h"
#include "kernels/launch.h"
#include "ops/copy.h"
#include "ops/elementwise.h"
#include "ops/view.h"

namespace qg {
namespace {

using namespace formula;

// Repeats a reduction's result over the shape that it was reduced from.
Tensor spread(const Tensor& result, const Shape& shape, DimSet dims) {
  const Tensor source = packed(result);
  Shape strides = contiguous_strides(reduced_shape(shape, dims, true));
  for (int d = 0; d < shape.size(); ++d)
    if (contains(dims, d)) strides[d] = 0;
  return source.alias(shape, strides, source->offset);
}

Tensor divided_sum(const char* op, const Tensor& x, DimSet dims, bool keepdim, double divisor) {
  Tensor out = reduced(x, Reduction::Sum, dims, keepdim, divisor);
  if (!tracks(x)) return out;
  record(op, out, {x}, [shape = x.shape(), dims, divisor](const Backward& pass) {
    pass.results[0] =
        spread(divisor == 1 ? pass.grad : apply<Div>(pass.grad, divisor), shape, dims);
  });
  return out;
}

Tensor extreme(const char* op, Reduction reduction, const Tensor& x, DimSet dims, bool keepdim) {
  if (reduced_count(x.shape(), dims) == 0)
    fail(op, "there is no extreme along an empty dimension of shape ", x.shape());
  Tensor out = reduced(x, reduction, dims, keepdim);
  if (reduction >= Reduction::ArgMax || !tracks(x)) return out;
  record(op, out, {x}, [dims](const Backward& pass) {
    const Tensor x = pass.saved(0);
    const Tensor wins = apply<LogicalOr>(apply<Equal>(x, spread(pass.saved(1), x.shape(), dims)),
                                         apply<NotEqual>(x, x));
    const Tensor share =
        apply<Div>(reshape(pass.grad, reduced_shape(x.shape(), dims, true)), sum(wins, dims, true));
    pass.results[0] = where(wins, share, 0);
  }).save({x, out});
  return out;
}

// The product of the others, found without dividing by a zero.
Tensor prod_slope(const Tensor& x, DimSet dims) {
  const Tensor is_zero = apply<Equal>(x, 0);
  const Tensor nonzero = where(is_zero, 1, x);
  const Tensor others_are_nonzero = apply<Equal>(sum(is_zero, dims, true), is_zero);
  return where(others_are_nonzero, apply<Div>(prod(nonzero, dims, true), nonzero), 0);
}

Tensor launch_softmax(const Tensor& in, const Tensor& grad, bool logarithm) {
  Tensor out = in.new_empty(in.shape());
  const int64_t classes = in.ndim() ? in.shape().back() : 1;
  if (in.numel())
    launch(in.device(), SoftmaxArgs{in.dtype(), logarithm, in.numel() / classes, classes, in.data(),
                                    grad.data(), out.data()});
  return out;
}

}  // namespace

Tensor sum(const Tensor& x, DimSet dims, bool keepdim) {
  return divided_sum("sum", x, dims, keepdim, 1);
}

Tensor mean(const Tensor& x, DimSet dims, bool keepdim) {
  require_floating("mean", x);
  return divided_sum("mean", x, dims, keepdim, static_cast<double>(reduced_count(x.shape(), dims)));
}

Tensor prod(const Tensor& x, DimSet dims, bool keepdim) {
  Tensor out = reduced(x, Reduction::Prod, dims, keepdim);
  if (!tracks(x)) return out;
  record("prod", out, {x}, [dims](const Backward& pass) {
    const Tensor x = pass.saved(0);
    pass.results[0] = apply<Mul>(spread(pass.grad, x.shape(), dims), prod_slope(x, dims));
  }).save({x});
  return out;
}

Tensor amax(const Tensor& x, DimSet dims, bool keepdim) {
  return extreme("max", Reduction::Max, x, dims, keepdim);
}
Tensor amin(const Tensor& x, DimSet dims, bool keepdim) {
  return extreme("min", Reduction::Min, x, dims, keepdim);
}
Tensor argmax(const Tensor& x, DimSet dims, bool keepdim) {
  return extreme("argmax", Reduction::ArgMax, x, dims, keepdim);
}
Tensor argmin(const Tensor& x, DimSet dims, bool keepdim) {
  return extreme("argmin", Reduction::ArgMin, x, dims, keepdim);
}

Tensor any(const Tensor& x, DimSet dims, bool keepdim) {
  return reduced(packed(x, DType::Bool), Reduction::Max, dims, keepdim);
}

// The minimum of no bytes is 255, which the copy turns into true.
Tensor all(const Tensor& x, DimSet dims, bool keepdim) {
  return copy_of(reduced(packed(x, DType::Bool), Reduction::Min, dims, keepdim));
}

Tensor softmax(const Tensor& x, int64_t dim_argument, bool logarithm) {
  const char* const op = logarithm ? "log_softmax" : "softmax";
  require_floating(op, x);
  const int dim = wrap_dim(op, dim_argument, x.ndim());
  if (dim < x.ndim() - 1)
    return contiguous(transpose(softmax(transpose(x, dim, -1), -1, logarithm), dim, -1));
  Tensor out = launch_softmax(packed(x), {}, logarithm);
  if (!tracks(x)) return out;
  record(op, out, {x}, [logarithm](const Backward& pass) {
    pass.results[0] = launch_softmax(pass.saved(0), packed(pass.grad), logarithm);
  }).save({out});
  return out;
}

}  // namespace qg
