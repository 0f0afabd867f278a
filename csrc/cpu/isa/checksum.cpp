// A sum of mixed words, each salted with its position: it notices changed and reordered values,
// and is the same however the range is cut.
#include <atomic>

#include "cpu/isa/kernels.h"
#include "cpu/isa/parallel.h"

namespace qg::cpu::QG_ISA {
namespace {

QG_INLINE uint32_t mixed(uint32_t word, uint32_t salt) {
  word ^= salt;
  word = (word ^ word >> 16) * 0x9E3779B1u;
  return word ^ word >> 15;
}

}  // namespace

uint32_t checksum(const void* data, int64_t bytes) {
  constexpr uint32_t kSaltStep = 0x7F4A7C15;
  const char* const first = static_cast<const char*>(data);
  const int64_t words = bytes / 4;
  uint32_t tail = 0;
  std::memcpy(&tail, first + 4 * words, bytes % 4);
  std::atomic<uint32_t> total = mixed(tail, 1);
  parallel_for(words, 16, words / 4, [first, total = &total](int64_t begin, int64_t end) {
    uint32_t sum = 0, salt = static_cast<uint32_t>(begin) * kSaltStep;
    for (int64_t i = begin; i < end; ++i, salt += kSaltStep) {
      uint32_t word;
      std::memcpy(&word, first + 4 * i, 4);
      sum += mixed(word, salt);
    }
    *total += sum;
  });
  return total;
}

}  // namespace qg::cpu::QG_ISA
