#include "core/recycling.h"

namespace qg {
namespace {

constexpr size_t kStep = 32, kLargest = 1024;
constexpr int kCapacity = 127;

struct FreeList {
  int count = 0;
  void* objects[kCapacity];
};

FreeList free_lists[kLargest / kStep];

}  // namespace

void* allocate_recycled(size_t bytes) {
  if (bytes >= kLargest) return ::operator new(bytes);
  FreeList& list = free_lists[bytes / kStep];
  return list.count ? list.objects[--list.count] : ::operator new(bytes / kStep * kStep + kStep);
}

void recycle(void* object, size_t bytes) {
  if (bytes >= kLargest || free_lists[bytes / kStep].count == kCapacity)
    return ::operator delete(object);
  FreeList& list = free_lists[bytes / kStep];
  list.objects[list.count++] = object;
}

}  // namespace qg
