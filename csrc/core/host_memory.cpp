#include "core/host_memory.h"

#include <sys/mman.h>
#include <unistd.h>

#include <atomic>
#include <cstdint>
#include <cstdlib>

namespace qg {
namespace {

constexpr size_t kLine = 64;
constexpr size_t kHugePage = size_t{2} << 20;

// Larger blocks are mapped directly, so that releasing one really returns it to the system.
constexpr size_t kMappedFrom = size_t{256} << 10;

size_t page_size() {
  static const size_t size = sysconf(_SC_PAGESIZE);
  return size;
}

size_t round_up(size_t value, size_t multiple) { return (value + multiple - 1) & -multiple; }

size_t mapped_bytes(size_t bytes) { return round_up(bytes, page_size()) + page_size(); }

}  // namespace

void* acquire_host_memory(size_t bytes) {
  if (bytes < kMappedFrom) return std::aligned_alloc(kLine, round_up(bytes, kLine));

  const size_t length = mapped_bytes(bytes);
  const size_t alignment = bytes >= kHugePage ? kHugePage : page_size();
  void* mapped =
      mmap(nullptr, length + alignment, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANON, -1, 0);
  if (mapped == MAP_FAILED) return nullptr;
  char* const first = static_cast<char*>(mapped);
  const size_t lead = -reinterpret_cast<uintptr_t>(first) & (alignment - 1);
  if (lead) munmap(first, lead);
  munmap(first + lead + length, alignment - lead);
#ifdef MADV_HUGEPAGE
  if (bytes >= kHugePage) madvise(first + lead, length, MADV_HUGEPAGE);
#endif
  // Blocks start at different offsets within a page: arrays that are walked together would
  // otherwise compete for one cache set and alias in the store buffer.
  static std::atomic<size_t> color;
  return first + lead + (color.fetch_add(11 * kLine) & 4095);
}

void release_host_memory(void* block, size_t bytes) {
  if (bytes < kMappedFrom) return std::free(block);
  char* const start = static_cast<char*>(block);
  munmap(start - reinterpret_cast<uintptr_t>(start) % page_size(), mapped_bytes(bytes));
}

}  // namespace qg
