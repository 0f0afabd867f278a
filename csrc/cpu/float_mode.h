// The calling thread's floating-point control register.
#pragma once

#include <cstdint>

#if defined(__x86_64__)
#include <xmmintrin.h>
#endif

namespace qg::cpu {

#if defined(__x86_64__)
inline constexpr uint32_t kFlushBits = 0x8040;  // flush-to-zero and denormals-are-zero
[[gnu::always_inline]] inline uint32_t float_mode() { return _mm_getcsr() & ~0x3fu; }
[[gnu::always_inline]] inline void set_float_mode(uint32_t mode) { _mm_setcsr(mode); }
#elif defined(__aarch64__)
inline constexpr uint32_t kFlushBits = 1u << 24;
[[gnu::always_inline]] inline uint32_t float_mode() {
  uint64_t mode;
  asm volatile("mrs %0, fpcr" : "=r"(mode));
  return static_cast<uint32_t>(mode);
}
[[gnu::always_inline]] inline void set_float_mode(uint32_t mode) {
  asm volatile("msr fpcr, %0" : : "r"(uint64_t{mode}) : "memory");
}
#else
inline constexpr uint32_t kFlushBits = 0;
inline uint32_t float_mode() { return 0; }
inline void set_float_mode(uint32_t) {}
#endif

// Subnormal arithmetic is up to a hundred times slower, and decaying optimizer state and saturated
// gradients produce it in bulk. Kernels that meet it flush within this scope; workers follow the
// caller's mode, and Python's own arithmetic is untouched.
class FlushSubnormals {
 public:
  [[gnu::always_inline]] FlushSubnormals() : before_(float_mode()) {
    set_float_mode(before_ | kFlushBits);
  }
  [[gnu::always_inline]] ~FlushSubnormals() { set_float_mode(before_); }

 private:
  uint32_t before_;
};

}  // namespace qg::cpu
