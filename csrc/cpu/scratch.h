// Working memory for kernels, reused from launch to launch on each thread.
#pragma once

#include <cstddef>

namespace qg::cpu {

// Lifetimes on one thread must nest, as they do for local variables.
class Scratch {
 public:
  explicit Scratch(size_t bytes);
  Scratch(const Scratch&) = delete;
  Scratch& operator=(const Scratch&) = delete;
  ~Scratch();

  template <class T>
  [[gnu::always_inline]] T* as() const {
    return static_cast<T*>(data_);
  }

 private:
  void* data_;
};

}  // namespace qg::cpu
