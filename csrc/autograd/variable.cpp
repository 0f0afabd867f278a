#include "autograd/variable.h"

#include "autograd/graph.h"
#include "core/error.h"
#include "kernels/interpreter_lock.h"
#include "kernels/map.h"

namespace qg {
namespace {

void forget_base(const Tensor& tensor) {
  tensor->base = {};
  tensor->is_untracked_view = false;
}

}  // namespace

void set_requires_grad(const Tensor& tensor, bool requires_grad) {
  if (grad_fn_of(tensor)) {
    if (requires_grad) return;
    fail("requires_grad", "only a leaf tensor's flag can be changed; use detach()");
  }
  if (requires_grad) {
    require_floating("requires_grad", tensor);
    forget_base(tensor);
    tensor->storage->holds_weights = true;
  }
  tensor->requires_grad = requires_grad;
}

void set_grad(const Tensor& tensor, const Tensor& grad) {
  if (grad.is(tensor)) fail("grad", "a tensor cannot be its own gradient");
  if (grad && (grad.shape() != tensor.shape() || grad.dtype() != tensor.dtype()))
    fail("grad", "the gradient is ", grad.dtype(), " of shape ", grad.shape(),
         " but its tensor is ", tensor.dtype(), " of shape ", tensor.shape());
  require_same_device("grad", tensor, grad);
  tensor->grad = grad;
}

void set_data(const Tensor& tensor, const Tensor& data) {
  // A running op may hold this tensor's address and sizes.
  wait_for_other_ops();
  if (tensor.requires_grad()) require_floating("data", data);
  if (grad_fn_of(tensor)) require_same_device("data", tensor, data);
  if (grad_fn_of(tensor) && data.shape() != tensor.shape())
    fail("data", "cannot change the shape of a tensor that has history from ", tensor.shape(),
         " to ", data.shape());
  forget_base(tensor);
  tensor.rebind(data);
  tensor->storage->holds_weights |= tensor->requires_grad;
}

void retain_grad(const Tensor& tensor) {
  if (!tensor.requires_grad()) fail("retain_grad", "the tensor does not require grad");
  if (const Ref<Node>& node = grad_fn_of(tensor)) node->retains_grad_for = tensor.weak();
}

void detach_in_place(const Tensor& tensor) {
  if (tensor->base) fail("detach_", "a view cannot be detached in place; use detach()");
  tensor->grad_fn = nullptr;
  tensor->requires_grad = false;
}

void clear_grad(const Tensor& tensor, bool set_to_none) {
  const Tensor grad = tensor->grad;
  if (!grad) return;
  if (set_to_none) {
    tensor->grad = {};
    return;
  }
  begin_write("zero_grad", grad);
  copy_into(grad, 0);
}

}  // namespace qg
