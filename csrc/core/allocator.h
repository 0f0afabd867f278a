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
  uint64_t system_allocations = 0;
};

class CachingAllocator {
 public:
  // `acquire` returns null when the system has no more memory.
  struct System {
    void* (*acquire)(size_t bytes);
    void (*release)(void* block, size_t bytes);
  };

  explicit CachingAllocator(System system) : system_(system) {}

  void* allocate(size_t bytes);
  void free(void* block, size_t bytes);
  void empty_cache() { shrink_cache_to(0); }
  const MemoryStats& stats() const { return stats_; }

 private:
  struct SizeClass {
    std::vector<void*> blocks;
    uint64_t last_used = 0;
  };

  void* allocate_from_system(size_t bytes);
  void shrink_cache_to(size_t bytes);

  System system_;
  std::array<SizeClass, 4 * 64> classes_;
  uint64_t clock_ = 0;
  MemoryStats stats_;
};

CachingAllocator& allocator_for(Device device);

}  // namespace qg
