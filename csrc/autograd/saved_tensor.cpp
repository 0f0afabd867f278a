#include "autograd/saved_tensor.h"

#include "core/error.h"
#include "kernels/launch.h"
#include "kernels/map.h"

namespace qg {
namespace {

// A reused buffer of observations is small, and copying it gives the right gradient, not an error.
constexpr int64_t kMaxCopiedBytes = 16 << 10;

int64_t bytes_of(const Tensor& tensor) { return tensor.numel() * itemsize(tensor.dtype()); }

uint32_t checksum_of(const Tensor& tensor) {
  const bool is_dense =
      span(tensor.shape(), tensor.strides()) == tensor.numel() && !overlaps_itself(tensor);
  const Tensor dense = is_dense ? tensor : copy_of(tensor);
  return host_checksum(dense.data(), bytes_of(dense));
}

}  // namespace

void SavedTensor::hold(const Tensor& tensor) {
  if (!tensor) return;
  const bool exposed = tensor->storage->has_outside_writers();
  value_ = exposed && bytes_of(tensor) <= kMaxCopiedBytes ? copy_of(tensor) : tensor.alias();
  Storage& storage = *value_->storage;
  version_ = storage.version;
  released_ = false;
  next_ = storage.saved;
  if (next_) next_->link_ = &next_;
  link_ = &storage.saved;
  *link_ = this;
  if (exposed && value_->storage == tensor->storage) checksum_ = checksum_of(value_);
}

void SavedTensor::release() {
  if (!value_) return;
  *link_ = next_;
  if (next_) next_->link_ = link_;
  released_ = true;
  value_ = {};
}

Tensor SavedTensor::get(const char* op) const {
  if (released_)
    fail("backward", "trying to go through the graph a second time, but the tensors that ", op,
         " saved were already freed; pass retain_graph=True the first time, or detach() the part "
         "that is reused");
  const Tensor value = value_;
  if (value &&
      (value->storage->version != version_ || (checksum_ && checksum_of(value) != *checksum_)))
    fail("backward", "a tensor of shape ", value.shape(), " that ", op,
         " saved for its gradient has since been modified by an in-place operation; clone() it "
         "first, or change it after backward()");
  return value;
}

void SavedTensor::guard_all_in(Storage& storage) {
  const KeepLocked list_must_not_change;
  for (SavedTensor *entry = storage.saved, *next; entry; entry = next) {
    next = entry->next_;
    if (entry->checksum_ || entry->version_ != storage.version) continue;
    const Tensor value = entry->value_;
    entry->release();
    entry->hold(value);
  }
}

}  // namespace qg
