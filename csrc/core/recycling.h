// Short free lists for the small objects that every op makes and drops. Guarded by the GIL.
#pragma once

#include <cstddef>
#include <map>
#include <vector>

namespace qg {

void* allocate_recycled(size_t bytes);
void recycle(void* object, size_t bytes);

template <class T>
struct Recycling {
  using value_type = T;
  Recycling() = default;
  template <class U>
  Recycling(Recycling<U>) {}
  T* allocate(size_t count) { return static_cast<T*>(allocate_recycled(count * sizeof(T))); }
  void deallocate(T* objects, size_t count) { recycle(objects, count * sizeof(T)); }
  bool operator==(const Recycling&) const = default;
};

template <class T>
using RecycledVector = std::vector<T, Recycling<T>>;

template <class Key, class Value>
using RecycledMap = std::map<Key, Value, std::less<Key>, Recycling<std::pair<const Key, Value>>>;

}  // namespace qg
