// A block of memory, shared by the tensors that view it.
#pragma once

#include <memory>

#include "core/allocator.h"
#include "core/ref.h"

namespace qg {

class SavedTensor;

// Keeps alive memory that another library lent us.
struct Lender {
  virtual ~Lender() = default;
  // Whether anything but this storage can still reach the memory.
  virtual bool is_shared() const = 0;
};

struct Storage final : Counted {
  Storage(size_t bytes, Device device)
      : data(allocator_for(device).allocate(bytes)), bytes(bytes), device(device) {}
  Storage(void* data, size_t bytes, std::unique_ptr<Lender> lender, bool read_only)
      : data(data), bytes(bytes), read_only(read_only), lender(std::move(lender)) {}
  ~Storage() {
    if (!lender) allocator_for(device).free(data, bytes);
  }

  // Whether the memory can change without `version` noticing.
  bool has_outside_writers() const { return exports > 0 || (lender && lender->is_shared()); }

  void* const data;
  const size_t bytes;
  const Device device = Device::Cpu;
  const bool read_only = false;
  const std::unique_ptr<Lender> lender;
  bool holds_weights = false;    // of a leaf that requires grad
  int exports = 0;               // live NumPy arrays over this memory
  uint64_t version = 0;          // counts writes through any tensor, `.data` included
  SavedTensor* saved = nullptr;  // list of the tape's references to this memory
};

}  // namespace qg
