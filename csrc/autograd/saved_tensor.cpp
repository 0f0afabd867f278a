#include "autograd/saved_tensor.h"

#include "core/error.h"
#include "kernels/map.h"

namespace qg {

void SavedTensor::hold(const Tensor& tensor) {
  if (!tensor) return;
  value_ = tensor->storage->has_outside_writers() ? copy_of(tensor) : tensor.alias();
  Storage& storage = *value_->storage;
  version_ = storage.version;
  released_ = false;
  next_ = storage.saved;
  if (next_) next_->link_ = &next_;
  link_ = &storage.saved;
  *link_ = this;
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
  if (value_ && value_->storage->version != version_)
    fail("backward", "a tensor of shape ", value_.shape(), " that ", op,
         " saved for its gradient has since been modified by an in-place operation; clone() it "
         "first, or change it after backward()");
  return value_;
}

void SavedTensor::copy_all_from(Storage& storage) {
  // A long copy lets other threads run and free entries, so the list is searched afresh each time.
  const auto find = [&](auto matches) {
    SavedTensor* entry = storage.saved;
    while (entry && !matches(*entry)) entry = entry->next_;
    return entry;
  };
  const auto is_current = [&](const SavedTensor& saved) {
    return saved.version_ == storage.version;
  };
  while (SavedTensor* entry = find(is_current)) {
    const Tensor original = entry->value_;
    const Tensor copy = copy_of(original);
    entry = find([&](const SavedTensor& saved) { return saved.value_.is(original); });
    if (!entry) continue;
    entry->release();
    entry->hold(copy);
  }
}

}  // namespace qg
