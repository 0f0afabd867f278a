#include "ops/copy.h"

#include "autograd/views.h"
#include "core/error.h"
#include "ops/checks.h"
#include "ops/view.h"

namespace qg {
namespace {

Tensor recorded_copy(const char* op, const Tensor& x, DType dtype) {
  Tensor out = copy_of(x, dtype);
  if (is_floating(dtype) && tracks(x))
    record(op, out, {x}, [](const Backward& pass) { pass.results[0] = pass.grad; });
  return out;
}

Tensor part_of(const Tensor& whole, int dim, int64_t start, int64_t length) {
  Shape shape = whole.shape();
  shape[dim] = length;
  return whole.alias(shape, whole.strides(), whole->offset + start * whole.stride(dim));
}

// As in PyTorch, a tensor of shape (0,) can join tensors of any shape.
bool is_placeholder(const Tensor& tensor) { return tensor.shape() == Shape{0}; }

}  // namespace

Tensor clone(const Tensor& x) { return recorded_copy("clone", x, x.dtype()); }

Tensor contiguous(const Tensor& x) { return x.is_contiguous() ? x : clone(x); }

Tensor to_dtype(const Tensor& x, DType dtype) {
  return x.dtype() == dtype ? x : recorded_copy("to_copy", x, dtype);
}

Tensor to_device(const Tensor& x, Device device) {
  Tensor out = moved(x, device);
  if (out.is(x) || !tracks(x)) return out;
  record("to_copy", out, {x}, [origin = x.device()](const Backward& pass) {
    pass.results[0] = moved(pass.grad, origin);
  });
  return out;
}

bool mixes_devices(const char* op, const Operand& a, const Operand& b) {
  if (!a.tensor || !b.tensor || a.tensor.device() == b.tensor.device()) return false;
  if ((a.tensor.device() == Device::Cpu ? a : b).tensor.ndim() > 0)
    require_same_device(op, a.tensor, b.tensor);
  return true;
}

Operand on_gpu(const Operand& operand) {
  return operand.tensor ? to_device(operand.tensor, Device::Cuda) : operand;
}

Tensor assignable_to(const char* op, const Tensor& value, const Shape& shape) {
  const int extra = std::max(value.ndim() - shape.size(), 0);
  for (int d = 0; d < value.ndim(); ++d)
    if (value.size(d) != 1 &&
        (d < extra || value.size(d) != shape[shape.size() - value.ndim() + d]))
      fail(op, "a value of shape ", value.shape(), " cannot be broadcast to shape ", shape);
  return extra ? reshape(value, value.shape().slice(extra, value.ndim())) : value;
}

Tensor assign(const char* op, const Tensor& target, const Operand& source) {
  if (!source.tensor) check_fits(op, source.number, target.dtype());
  const Operand value =
      source.tensor ? to_device(assignable_to(op, source.tensor, target.shape()), target.device())
                    : source;
  const bool recorded = begin_inplace(op, target, value.tensor);
  copy_into(target, value);
  if (!recorded) return target;
  record("copy", target, {target, value.tensor}, [](const Backward& pass) {
    if (pass.wants(0)) pass.results[0] = zeros_shaped(pass.grad.shape(), pass.grad);
    pass.results[1] = pass.grad;
  });
  return target;
}

Tensor cat(std::span<const Tensor> tensors, int64_t dim_argument) {
  if (tensors.empty()) fail("cat", "expected at least one tensor");
  const auto found = std::ranges::find_if_not(tensors, is_placeholder);
  const Tensor& model = found == tensors.end() ? tensors[0] : *found;
  if (model.ndim() == 0) fail("cat", "0-d tensors cannot be concatenated; use stack");
  const int dim = wrap_dim("cat", dim_argument, model.ndim());
  Shape shape = model.shape();
  DType dtype = model.dtype();
  std::vector<int64_t> starts = {0};
  for (const Tensor& tensor : tensors) {
    if (!is_placeholder(tensor) || tensor.requires_grad())
      require_same_device("cat", model, tensor);
    shape[dim] = tensor.ndim() == model.ndim() ? tensor.size(dim) : 0;
    if (tensor.shape() != shape && !is_placeholder(tensor))
      fail("cat", "shapes must match except in dimension ", dim, ", got ", model.shape(), " and ",
           tensor.shape());
    starts.push_back(starts.back() + shape[dim]);
    checked_numel("cat", {starts.back()});
    dtype = promote(dtype, tensor.dtype());
  }
  shape[dim] = starts.back();
  Tensor out = model.new_empty(shape, dtype);
  for (size_t i = 0; i < tensors.size(); ++i)
    copy_into(part_of(out, dim, starts[i], starts[i + 1] - starts[i]), tensors[i]);
  if (std::ranges::none_of(tensors, tracks<Tensor>)) return out;
  record("cat", out, tensors, [dim, starts = std::move(starts)](const Backward& pass) {
    for (size_t i = 0; i < pass.results.size(); ++i) {
      const Tensor& leaf = pass.node.inputs[i].leaf;
      const Ref<Node>& node = pass.node.inputs[i].node;
      if (!pass.wanted[i]) continue;
      pass.results[i] = starts[i] < starts[i + 1]
                            ? part_of(pass.grad, dim, starts[i], starts[i + 1] - starts[i])
                            : zeros_shaped(node ? node->shape : leaf.shape(), pass.grad);
    }
  });
  return out;
}

Tensor stack(std::span<const Tensor> tensors, int64_t dim) {
  if (tensors.empty()) fail("stack", "expected at least one tensor");
  dim = wrap_dim("stack", dim, tensors[0].ndim() + 1);
  std::vector<Tensor> layers;
  layers.reserve(tensors.size());
  for (const Tensor& tensor : tensors) {
    if (tensor.shape() != tensors[0].shape())
      fail("stack", "all shapes must be equal, got ", tensors[0].shape(), " at entry 0 and ",
           tensor.shape(), " at entry ", layers.size());
    require_same_device("stack", tensors[0], tensor);
    layers.push_back(unsqueeze(tensor, dim));
  }
  return cat(layers, dim);
}

}  // namespace qg
