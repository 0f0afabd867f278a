// Shared ownership without atomics or a separate count: tensors and the tape are only ever touched
// under the GIL, and a small op makes and drops a dozen references.
#pragma once

#include <cstddef>
#include <utility>

#include "core/recycling.h"

namespace qg {

class Counted {
 public:
  Counted() = default;
  Counted(const Counted&) = delete;
  Counted& operator=(const Counted&) = delete;
  virtual ~Counted() = default;

  static void* operator new(size_t bytes) { return allocate_recycled(bytes); }
  static void operator delete(void* object, size_t bytes) { recycle(object, bytes); }

 private:
  template <class T>
  friend class Ref;
  size_t references_ = 0;
};

// T derives from Counted, and need be complete only where it is dereferenced.
template <class T>
class Ref {
 public:
  Ref() = default;
  Ref(std::nullptr_t) {}
  explicit Ref(T* object) : object_(object) { retain(); }
  Ref(const Ref& other) : object_(other.object_) { retain(); }
  Ref(Ref&& other) noexcept : object_(std::exchange(other.object_, nullptr)) {}
  Ref& operator=(Ref other) noexcept {
    std::swap(object_, other.object_);
    return *this;
  }
  ~Ref() {
    if (object_ && --object_->references_ == 0) destroy(object_);
  }

  T* get() const { return static_cast<T*>(object_); }
  T* operator->() const { return get(); }
  T& operator*() const { return *get(); }
  explicit operator bool() const { return object_ != nullptr; }
  bool operator==(const Ref&) const = default;
  bool is_only_reference() const { return object_ && object_->references_ == 1; }

 private:
  void retain() const {
    if (object_) ++object_->references_;
  }
  [[gnu::noinline]] static void destroy(Counted* object) { delete object; }

  Counted* object_ = nullptr;
};

template <class T, class... Arguments>
Ref<T> make_ref(Arguments&&... arguments) {
  return Ref<T>(new T(std::forward<Arguments>(arguments)...));
}

}  // namespace qg
