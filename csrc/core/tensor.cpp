#include "core/tensor.h"

#include "core/error.h"

namespace qg {

TensorImpl::TensorImpl(Ref<Storage> storage, DType dtype, const Shape& shape, const Shape& strides,
                       int64_t offset)
    : storage(std::move(storage)), shape(shape), strides(strides), offset(offset), dtype(dtype) {
  numel = 1;
  contiguous = true;
  for (int i = shape.size() - 1; i >= 0; --i) {
    contiguous &= shape[i] == 1 || strides[i] == numel;
    numel *= shape[i];
  }
  contiguous |= numel == 0;
}

Tensor::Tensor(Ref<Storage> storage, DType dtype, const Shape& shape, const Shape& strides,
               int64_t offset)
    : impl_(make_ref<TensorImpl>(std::move(storage), dtype, shape, strides, offset)) {}

Tensor Tensor::empty(const Shape& shape, DType dtype, Device device) {
  const size_t bytes = checked_numel("empty", shape) * itemsize(dtype);
  return Tensor(make_ref<Storage>(bytes, device), dtype, shape, contiguous_strides(shape), 0);
}

Tensor Tensor::alias(const Shape& shape, const Shape& strides, int64_t offset) const {
  return Tensor(impl_->storage, dtype(), shape, strides, offset);
}

Tensor Tensor::alias() const { return alias(shape(), strides(), impl_->offset); }

void Tensor::rebind(const Tensor& other) const {
  impl_->storage = other->storage;
  impl_->shape = other->shape;
  impl_->strides = other->strides;
  impl_->offset = other->offset;
  impl_->numel = other->numel;
  impl_->dtype = other->dtype;
  impl_->contiguous = other->contiguous;
}

Ref<WeakTensor> Tensor::weak() const {
  if (!impl_->weak) impl_->weak = make_ref<WeakTensor>();
  impl_->weak->target = impl_.get();
  return impl_->weak;
}

Tensor WeakTensor::lock() const {
  Tensor tensor;
  tensor.impl_ = Ref<TensorImpl>(target);
  return tensor;
}

bool Tensor::is_shared() const {
  return !impl_.is_only_reference() || !impl_->storage.is_only_reference() ||
         impl_->storage->lender;
}

bool overlaps_itself(const Tensor& tensor) {
  if (tensor.is_contiguous()) return false;
  // Each dimension must step past everything that the smaller strides reach.
  for (int i = 0; i < tensor.ndim(); ++i) {
    if (tensor.size(i) == 1) continue;
    int64_t reach = 0;
    for (int j = 0; j < tensor.ndim(); ++j)
      if (j != i && tensor.stride(j) <= tensor.stride(i))
        reach += (tensor.size(j) - 1) * tensor.stride(j);
    if (tensor.stride(i) <= reach) return true;
  }
  return false;
}

bool may_overlap(const Tensor& a, const Tensor& b) {
  const auto end = [](const Tensor& t) {
    return t.data<char>() + span(t.shape(), t.strides()) * itemsize(t.dtype());
  };
  return a.data<char>() < end(b) && b.data<char>() < end(a);
}

void begin_write(const char* op, const Tensor& tensor) {
  if (tensor->storage->read_only)
    fail(op, "the tensor shares memory with a read-only NumPy array; clone() it first");
  if (overlaps_itself(tensor))
    fail(op, "several elements of the tensor share one memory location (shape ", tensor.shape(),
         ", strides ", tensor.strides(), "); clone() it first");
  ++tensor->storage->version;
}

void require_same_device(const char* op, const Tensor& tensor, const Tensor& other) {
  if (other && tensor.device() != other.device())
    fail(op, "expected all tensors to be on the same device, got ", tensor.device(), " and ",
         other.device(), "; move them with .to(device)");
}

void require_floating(const char* op, const Tensor& tensor) {
  if (!is_floating(tensor.dtype()))
    fail(op, "expected a floating-point tensor, got ", tensor.dtype(),
         "; convert it with .float()");
}

}  // namespace qg
