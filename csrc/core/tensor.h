// A strided view of a storage, with the fields that autograd keeps for it.
#pragma once

#include "core/dtype.h"
#include "core/scalar.h"
#include "core/shape.h"
#include "core/storage.h"

namespace qg {

struct Node;
struct TensorImpl;
struct WeakTensor;

// A shared handle: copies name the same tensor, as in Python. It may be undefined (None).
class Tensor {
 public:
  Tensor() = default;
  Tensor(Ref<Storage> storage, DType dtype, const Shape& shape, const Shape& strides,
         int64_t offset);
  static Tensor empty(const Shape& shape, DType dtype, Device device);

  explicit operator bool() const { return static_cast<bool>(impl_); }
  TensorImpl* operator->() const;
  bool is(const Tensor& other) const { return impl_ == other.impl_; }
  Ref<WeakTensor> weak() const;

  const Shape& shape() const;
  const Shape& strides() const;
  int ndim() const { return shape().size(); }
  int64_t size(int dim) const { return shape()[dim]; }
  int64_t stride(int dim) const { return strides()[dim]; }
  int64_t numel() const;
  DType dtype() const;
  Device device() const;
  bool is_contiguous() const;
  bool requires_grad() const;

  // Null for an undefined tensor, which is how kernels are told that an optional input is absent.
  template <class T = void>
  T* data() const;

  Tensor new_empty(const Shape& shape, DType dtype) const { return empty(shape, dtype, device()); }
  Tensor new_empty(const Shape& shape) const { return new_empty(shape, dtype()); }

  // The same memory as a new tensor without history.
  Tensor alias(const Shape& shape, const Shape& strides, int64_t offset) const;
  Tensor alias() const;

  // Points this tensor at `other`'s memory, layout and dtype.
  void rebind(const Tensor& other) const;

  // Whether anything else can observe this tensor's memory.
  bool is_shared() const;

 private:
  friend struct WeakTensor;
  Ref<TensorImpl> impl_;
};

// Finds a tensor again without keeping it alive.
struct WeakTensor final : Counted {
  Tensor lock() const;
  TensorImpl* target = nullptr;
};

struct TensorImpl final : Counted {
  TensorImpl(Ref<Storage> storage, DType dtype, const Shape& shape, const Shape& strides,
             int64_t offset);
  ~TensorImpl() {
    if (weak) weak->target = nullptr;
  }

  Ref<Storage> storage;
  Shape shape, strides;
  int64_t offset;  // in elements, like strides, which are never negative
  int64_t numel;
  DType dtype;
  bool contiguous;

  bool requires_grad = false;
  bool is_untracked_view = false;  // a view taken while gradients were off
  Tensor grad;
  Ref<Node> grad_fn;
  Tensor base;                // for a view: the tensor whose history an in-place write changes
  uint64_t base_history = 0;  // the sequence number of base's grad_fn when ours was made

  uint64_t last_update = 0;  // the optimizer step that last took this tensor
  Ref<WeakTensor> weak;
  void* python_object = nullptr;  // borrowed; keeps a tensor's Python identity stable
};

inline TensorImpl* Tensor::operator->() const { return impl_.get(); }
inline const Shape& Tensor::shape() const { return impl_->shape; }
inline const Shape& Tensor::strides() const { return impl_->strides; }
inline int64_t Tensor::numel() const { return impl_->numel; }
inline DType Tensor::dtype() const { return impl_->dtype; }
inline Device Tensor::device() const { return impl_->storage->device; }
inline bool Tensor::is_contiguous() const { return impl_->contiguous; }

inline bool Tensor::requires_grad() const {
  // A view also gains history when its base does, through an in-place write.
  return impl_ && (impl_->requires_grad ||
                   (impl_->base && impl_->base->grad_fn && !impl_->is_untracked_view));
}

template <class T>
T* Tensor::data() const {
  if (!impl_) return nullptr;
  return reinterpret_cast<T*>(static_cast<char*>(impl_->storage->data) +
                              impl_->offset * itemsize(impl_->dtype));
}

// A strided window onto memory, in elements.
struct Window {
  Shape shape, strides;
  int64_t offset = 0;
};

inline Window window_of(const Tensor& tensor) {
  return {tensor.shape(), tensor.strides(), tensor->offset};
}
inline Tensor through(const Window& window, const Tensor& tensor, int64_t origin = 0) {
  return tensor.alias(window.shape, window.strides, origin + window.offset);
}

// Whether two elements of `tensor` may share an address, as after `expand`.
bool overlaps_itself(const Tensor& tensor);

// Whether the address ranges of the two tensors intersect.
bool may_overlap(const Tensor& a, const Tensor& b);

// Refuses memory that must not be written, and otherwise counts the write that is about to happen.
void begin_write(const char* op, const Tensor& tensor);

// `other` may be undefined.
void require_same_device(const char* op, const Tensor& tensor, const Tensor& other);

void require_floating(const char* op, const Tensor& tensor);

}  // namespace qg
