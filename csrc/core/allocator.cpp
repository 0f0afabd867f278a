#include "core/allocator.h"

#include <algorithm>
#include <bit>

#include "core/error.h"
#include "core/host_memory.h"

namespace qg {
namespace {

constexpr CachingAllocator::CacheLimits kHostCache = {size_t{4} << 20, size_t{2} << 30};
// Releasing GPU memory makes the host wait.
constexpr CachingAllocator::CacheLimits kGpuCache = {size_t{512} << 20, SIZE_MAX};

CachingAllocator* gpu_allocator = nullptr;

// Four classes for each doubling of size, from 256 bytes up: at most a quarter is wasted.
int class_of(size_t bytes) {
  const size_t last = std::max<size_t>(bytes, 256) - 1;
  const int shift = std::bit_width(last) - 3;
  return 4 * shift + static_cast<int>((last >> shift) & 3);
}

size_t class_bytes(int index) { return size_t(5 + index % 4) << (index / 4); }

}  // namespace

void* CachingAllocator::take_cached(size_t bytes) {
  std::vector<void*>& cached = classes_[class_of(bytes)].blocks;
  if (cached.empty()) return nullptr;
  void* const block = cached.back();
  cached.pop_back();
  stats_.cached_bytes -= bytes;
  return block;
}

void* CachingAllocator::allocate(size_t bytes) {
  bytes = is_exact_ ? std::max<size_t>(bytes, 1) : class_bytes(class_of(bytes));
  void* block = take_cached(bytes);
  if (!block) block = allocate_from_system(bytes);
  stats_.live_bytes += bytes;
  stats_.peak_live_bytes = std::max(stats_.peak_live_bytes, stats_.live_bytes);
  stats_.recent_peak_bytes = std::max(stats_.recent_peak_bytes, stats_.live_bytes);
  return block;
}

// Destructors call this, so it never calls into a GPU's driver, which can fail.
void CachingAllocator::free(void* block, size_t bytes) {
  if (is_exact_) {
    stats_.live_bytes -= retired_.emplace_back(block, std::max<size_t>(bytes, 1)).second;
    return;
  }
  const int index = class_of(bytes);
  classes_[index].blocks.push_back(block);
  classes_[index].last_used = ++clock_;
  stats_.live_bytes -= class_bytes(index);
  stats_.cached_bytes += class_bytes(index);
  if (stats_.cached_bytes > limits_.most) shrink_cache_to(limits_.most);
}

// Live and cached memory together stay within 1.75 times the most that was ever live.
void* CachingAllocator::allocate_from_system(size_t bytes) {
  const size_t live = stats_.live_bytes + bytes;
  const size_t peak = std::max(stats_.peak_live_bytes, live);
  shrink_cache_to(std::max(peak + peak / 4 * 3 - live, limits_.least));
  void* block = system_.acquire(bytes);
  if (!block) {
    empty_cache();
    block = system_.acquire(bytes);
  }
  if (!block)
    fail<OutOfMemoryError>("allocate", "out of memory: asked for ", bytes, " bytes with ",
                           stats_.live_bytes, " in use");
  ++stats_.system_allocations;
  return block;
}

// Drops blocks of the least recently used classes first.
void CachingAllocator::shrink_cache_to(size_t bytes) {
  for (; !retired_.empty(); retired_.pop_back())
    system_.release(retired_.back().first, retired_.back().second);
  while (stats_.cached_bytes > bytes) {
    const auto oldest = std::ranges::min_element(classes_, {}, [](const SizeClass& entry) {
      return entry.blocks.empty() ? UINT64_MAX : entry.last_used;
    });
    const size_t block_bytes = class_bytes(static_cast<int>(oldest - classes_.begin()));
    while (stats_.cached_bytes > bytes && !oldest->blocks.empty()) {
      system_.release(oldest->blocks.back(), block_bytes);
      oldest->blocks.pop_back();
      stats_.cached_bytes -= block_bytes;
    }
  }
}

// The allocators are never destroyed: tensors may outlive static destructors.
void set_gpu_memory(CachingAllocator::System system) {
  gpu_allocator = new CachingAllocator(system, kGpuCache);
}

CachingAllocator& allocator_for(Device device) {
  static auto* host = new CachingAllocator({acquire_host_memory, release_host_memory}, kHostCache);
  return device == Device::Cpu ? *host : *gpu_allocator;
}

}  // namespace qg
