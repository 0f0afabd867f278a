// Device memory, and copies to and from it.
#include <algorithm>
#include <cstring>
#include <mutex>

#include "cuda/backend.h"
#include "cuda/context.h"

namespace qg::cuda {
namespace {

char* pinned(size_t bytes) {
  void* memory;
  QG_CUDA(cudaHostAlloc, &memory, bytes, cudaHostAllocDefault);
  return static_cast<char*>(memory);
}

// Only copies from pinned memory are asynchronous, so uploads pass through a ring of it. The host
// waits only when it laps copies that the device has not yet made.
class UploadRing {
 public:
  void send(char* target, const char* source, size_t bytes, cudaStream_t stream) {
    while (bytes > 0) {
      if (used_ == kSlotBytes) advance(stream);
      const size_t length = std::min(bytes, kSlotBytes - used_);
      char* const staged = slots_[current_].memory + used_;
      std::memcpy(staged, source, length);
      QG_CUDA(cudaMemcpyAsync, target, staged, length, cudaMemcpyHostToDevice, stream);
      used_ += (length + 255) / 256 * 256;
      target += length, source += length, bytes -= length;
    }
  }

 private:
  static constexpr size_t kSlotBytes = size_t{4} << 20;
  static constexpr int kSlots = 8;

  struct Slot {
    char* memory = nullptr;
    cudaEvent_t drained = nullptr;
  };

  void advance(cudaStream_t stream) {
    if (slots_[current_].memory) QG_CUDA(cudaEventRecord, slots_[current_].drained, stream);
    Slot& next = slots_[(current_ + 1) % kSlots];
    if (!next.drained) QG_CUDA(cudaEventCreateWithFlags, &next.drained, cudaEventDisableTiming);
    if (next.memory) {
      QG_CUDA(cudaEventSynchronize, next.drained);
    } else {
      next.memory = pinned(kSlotBytes);
    }
    current_ = (current_ + 1) % kSlots;
    used_ = 0;
  }

  Slot slots_[kSlots];
  int current_ = 0;
  size_t used_ = kSlotBytes;
};

void copy_and_wait(void* target, const void* source, size_t bytes) {
  QG_CUDA(cudaMemcpyAsync, target, source, bytes, cudaMemcpyDeviceToHost, context().stream);
  synchronize();
}

}  // namespace

void* acquire_memory(size_t bytes) {
  require_device();
  void* block;
  const cudaError_t status = cudaMalloc(&block, bytes);
  if (status != cudaErrorMemoryAllocation) return check_status(status, "cudaMalloc"), block;
  static_cast<void>(cudaGetLastError());
  return nullptr;
}

// cudaFree is not guaranteed to wait for the kernels that still use a block.
void release_memory(void* block, size_t) {
  synchronize();
  QG_CUDA(cudaFree, block);
}

void upload(void* target, const void* source, size_t bytes) {
  static UploadRing ring;
  ring.send(static_cast<char*>(target), static_cast<const char*>(source), bytes, context().stream);
}

// A loss or a metric lands in pinned memory, which saves the driver its own staging.
void download(void* target, const void* source, size_t bytes) {
  constexpr size_t kSmall = 4096;
  if (bytes > kSmall) return copy_and_wait(target, source, bytes);
  static std::mutex mutex;
  const std::lock_guard lock(mutex);
  static char* const landing = pinned(kSmall);
  copy_and_wait(landing, source, bytes);
  std::memcpy(target, landing, bytes);
}

}  // namespace qg::cuda
