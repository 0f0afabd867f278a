// A bounded cache of memory blocks, so that a steady training step never calls the system.
// Like everything above the kernels it relies on the GIL for exclusion.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <vector>

#include "core/device.h"

namespace qg {

struct MemoryStats {
  size_t live_bytes = 0;
  size_t cached_bytes = 0;
  size_t peak_live_bytes = 0;
  size_t recent_peak_bytes = 0;  // since `reset_peak`
  uint64_t system_allocations = 0;
};

class CachingAllocator {
 public:
  // `acquire` returns null when the system has no more memory.
  struct System {
    void* (*acquire)(size_t bytes);
    void (*release)(void* block, size_t bytes);
  };

  // The cache is never trimmed below `least` bytes, and never holds more than `most`.
  struct CacheLimits {
    size_t least, most;
  };

  CachingAllocator(System system, CacheLimits limits) : system_(system), limits_(limits) {}

  void* allocate(size_t bytes);
  void free(void* block, size_t bytes);
  void empty_cache() { shrink_cache_to(0); }
  void reset_peak() { stats_.recent_peak_bytes = stats_.live_bytes; }

  // For memory checkers: every block comes from the system at its exact size, and is never reused.
  // Call before the first allocation.
  void make_exact() { is_exact_ = true; }

  const MemoryStats& stats() const { return stats_; }

 private:
  struct SizeClass {
    std::vector<void*> blocks;
    uint64_t last_used = 0;
  };

  void* take_cached(size_t bytes);
  void* allocate_from_system(size_t bytes);
  void shrink_cache_to(size_t bytes);

  System system_;
  CacheLimits limits_;
  bool is_exact_ = false;
  std::vector<std::pair<void*, size_t>> retired_;  // exact blocks, released by the next allocation
  std::array<SizeClass, 4 * 64> classes_;
  uint64_t clock_ = 0;
  MemoryStats stats_;
};

void set_gpu_memory(CachingAllocator::System system);
CachingAllocator& allocator_for(Device device);

}  // namespace qg
