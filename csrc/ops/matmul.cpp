#include "ops/matmul.h"

#include "core/error.h"
#include "kernels/launch.h"
#include "ops/checks.h"
#include "ops/copy.h"
#include "ops/elementwise.h"
#include "ops/view.h"

namespace qg {
namespace {

// A tensor as a batch of matrices in a layout that the kernel accepts.
struct Matrices {
  Tensor owner;
  int64_t batch, rows, columns;
  MatrixOperand operand;

  Matrices transposed() const {
    return {owner,
            batch,
            columns,
            rows,
            {operand.data, operand.batch_stride, operand.column_stride, operand.row_stride,
             operand.is_data}};
  }
};

// From 2 or 3 dimensions.
Matrices matrices_of(const Tensor& x) {
  const int last = x.ndim() - 1;
  const auto stride = [&](int d) { return x.size(d) == 1 || x.numel() == 0 ? 1 : x.stride(d); };
  if (stride(last) != 1 && stride(last - 1) != 1) return matrices_of(copy_of(x));
  return {x,
          last == 2 ? x.size(0) : 1,
          x.size(last - 1),
          x.size(last),
          {x.data(), last == 2 ? x.stride(0) : 0, stride(last - 1), stride(last)}};
}

// One matrix whose rows are all dimensions but the last.
Matrices rows_of(const Tensor& x) {
  if (x.ndim() == 2) return matrices_of(x);
  const Tensor source = packed(x);
  const int64_t rows = x.shape().slice(0, x.ndim() - 1).product(), columns = x.shape().back();
  return matrices_of(source.alias({rows, columns}, {columns, 1}, source->offset));
}

Tensor multiply(const Matrices& a, const Matrices& b, const Shape& shape, const Tensor& bias = {},
                FormulaId activation = kNoActivation) {
  Tensor out = a.owner.new_empty(shape);
  if (a.columns == 0) {
    map_into(out, {activation, out.dtype()}, bias ? Operand(bias) : Operand(0));
  } else if (out.numel() > 0) {
    launch(out.device(), GemmArgs{out.dtype(), a.batch, a.rows, b.columns, a.columns, a.operand,
                                  b.operand, bias.data(), out.data(), activation});
  }
  return out;
}

Shape with_last(Shape shape, int64_t size) {
  shape.back() = size;
  return shape;
}

Matrices inputs_of(const Tensor& x, bool is_data) {
  Matrices rows = rows_of(x);
  rows.operand.is_data = is_data;
  return rows;
}

// x @ weight.T + bias, for a matrix `weight` and an optional vector `bias`.
Tensor affine(const char* op, const Tensor& x, const Tensor& weight, const Tensor& bias,
              FormulaId activation = kNoActivation) {
  const bool is_data = weight.requires_grad() && !x.requires_grad() && is_grad_enabled();
  Tensor out = multiply(inputs_of(x, is_data), matrices_of(weight).transposed(),
                        with_last(x.shape(), weight.size(0)), packed(bias), activation);
  if (!tracks(x, weight, bias)) return out;
  const bool column_major = !weight.is_contiguous() && weight.stride(0) == 1;
  record(op, out, {x, weight, bias}, [column_major, is_data](const Backward& pass) {
    const Matrices grad = rows_of(pass.grad);
    if (pass.wants(0)) {
      const Tensor weight = pass.saved(1);
      pass.results[0] =
          multiply(grad, matrices_of(weight), with_last(pass.grad.shape(), weight.size(1)));
    }
    if (pass.wants(1)) {
      // The gradient is laid out like the weight, so that it needs no copy to become `.grad`.
      const Matrices x = inputs_of(pass.saved(0), is_data);
      const int64_t outputs = grad.columns, inputs = x.columns;
      pass.results[1] = column_major ? multiply(x.transposed(), grad, {inputs, outputs})
                                           .alias({outputs, inputs}, {1, outputs}, 0)
                                     : multiply(grad.transposed(), x, {outputs, inputs});
    }
    pass.results[2] = pass.grad;
  }).save({weight.requires_grad() ? x : Tensor(), x.requires_grad() ? weight : Tensor()});
  // These activations find their slope from their output, so they are recorded as if in place.
  if (activation != kNoActivation) record_function({activation}, out.dtype(), out, out, {});
  return out;
}

// Of two tensors with 3 dimensions.
Tensor batched(const Tensor& a, const Tensor& b) {
  Tensor out = multiply(matrices_of(a), matrices_of(b), with_last(a.shape(), b.size(2)));
  if (!tracks(a, b)) return out;
  record("bmm", out, {a, b}, [shape_a = a.shape(), shape_b = b.shape()](const Backward& pass) {
    const Matrices grad = matrices_of(pass.grad);
    if (pass.wants(0))
      pass.results[0] = multiply(grad, matrices_of(pass.saved(1)).transposed(), shape_a);
    if (pass.wants(1))
      pass.results[1] = multiply(matrices_of(pass.saved(0)).transposed(), grad, shape_b);
  }).save({b.requires_grad() ? a : Tensor(), a.requires_grad() ? b : Tensor()});
  return out;
}

Tensor as_batch(const Tensor& x, Shape shape) {
  const int64_t batch = shape.product(), rows = x.size(x.ndim() - 2), columns = x.shape().back();
  shape.append({rows, columns});
  return x.ndim() == 3 && x.shape() == shape ? x
                                             : reshape(expand(x, shape), {batch, rows, columns});
}

}  // namespace

Tensor matmul(const Tensor& a, const Tensor& b) {
  if (a.ndim() == 0 || b.ndim() == 0 || a.shape().back() != b.size(std::max(b.ndim() - 2, 0)))
    fail("matmul", "shapes ", a.shape(), " and ", b.shape(), " cannot be multiplied");
  if (a.dtype() != b.dtype() || a.dtype() == DType::Bool)
    fail("matmul", "expected two tensors of one numeric dtype, got ", a.dtype(), " and ",
         b.dtype());
  require_same_device("matmul", a, b);
  if (b.ndim() == 1) return squeeze(affine("mv", a, unsqueeze(b, 0), {}), 1u << (a.ndim() - 1));
  if (b.ndim() == 2) return affine("mm", a, transpose(b, 0, 1), {});
  // One product for the whole batch; a copy of the matrix's gradient for each would be huge.
  if (a.ndim() == 2 && a.size(0) > b.shape().back())
    return contiguous(transpose(affine("mm", transpose(b, -1, -2), a, {}), -1, -2));
  if (a.ndim() == 1) return squeeze(matmul(unsqueeze(a, 0), b), 1u << (b.ndim() - 2));
  Shape shape = broadcast_shapes("matmul", a.shape().slice(0, a.ndim() - 2),
                                 b.shape().slice(0, b.ndim() - 2));
  Tensor out = batched(as_batch(a, shape), as_batch(b, shape));
  shape.append({out.size(1), out.size(2)});
  return shape.size() == 3 ? out : view(out, shape);
}

Tensor linear(const Tensor& x, const Tensor& weight, const Tensor& bias, FormulaId activation) {
  if (x.ndim() == 0 || weight.ndim() == 0 || weight.ndim() > 2 ||
      x.shape().back() != weight.shape().back())
    fail("linear", "input of shape ", x.shape(), " does not match the weight of shape ",
         weight.shape(), ": their last dimensions must be equal");
  check_alike("linear", "weight", weight, x);
  check_alike("linear", "bias", bias, x);
  if (x.dtype() == DType::Bool) fail("linear", "not defined for bool tensors");
  const bool is_regular = weight.ndim() == 2 && (!bias || bias.shape() == Shape{weight.size(0)});
  if (activation != kNoActivation && !(is_regular && is_floating(x.dtype())))
    return apply({activation}, linear(x, weight, bias));
  if (is_regular) return affine("addmm", x, weight, bias, activation);
  const Tensor out = matmul(x, transpose(weight, 0, -1));
  if (bias && broadcast_shapes("linear", out.shape(), bias.shape()) != out.shape())
    fail("linear", "a bias of shape ", bias.shape(), " does not fit the output of shape ",
         out.shape());
  return bias ? apply<formula::Add>(out, bias) : out;
}

}  // namespace qg
