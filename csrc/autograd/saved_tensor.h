// A value that the tape keeps for the backward pass, guarded against later changes.
#pragma once

#include <optional>

#include "core/tensor.h"

namespace qg {

// Writes through tensors are caught by the storage's version. Writes through NumPy cannot be seen,
// so memory that NumPy can reach is copied if it is small, and otherwise gets a checksum.
class SavedTensor {
 public:
  SavedTensor() = default;
  SavedTensor(const SavedTensor&) = delete;
  SavedTensor& operator=(const SavedTensor&) = delete;
  ~SavedTensor() { release(); }

  void hold(const Tensor& tensor);
  void release();

  // Undefined if nothing was held. `op` names the forward op in errors.
  Tensor get(const char* op) const;

  // Call once `storage` counts as exported, and before NumPy can write to it.
  static void guard_all_in(Storage& storage);

 private:
  Tensor value_;
  uint64_t version_ = 0;
  std::optional<uint32_t> checksum_;
  bool released_ = false;
  SavedTensor* next_ = nullptr;
  SavedTensor** link_ = nullptr;  // the pointer to this entry in its storage's list
};

}  // namespace qg
