#include "cpu/scratch.h"

#include <bit>
#include <vector>

#include "core/error.h"
#include "core/host_memory.h"

namespace qg::cpu {
namespace {

constexpr size_t kMaxKeptBytes = size_t{32} << 20;

struct Buffer {
  void* data = nullptr;
  size_t bytes = 0;

  void release() {
    if (data) release_host_memory(data, bytes);
    *this = {};
  }
};

struct Stack {
  std::vector<Buffer> buffers;
  size_t depth = 0;

  ~Stack() {
    for (Buffer& buffer : buffers) buffer.release();
  }
};

thread_local Stack thread_stack;

}  // namespace

Scratch::Scratch(size_t bytes) {
  Stack& stack = thread_stack;
  if (stack.depth == stack.buffers.size()) stack.buffers.emplace_back();
  Buffer& buffer = stack.buffers[stack.depth];
  if (buffer.bytes < bytes) {
    buffer.release();
    bytes = std::bit_ceil(bytes);
    void* data = acquire_host_memory(bytes);
    if (!data) fail("allocate", "out of memory: a kernel needs ", bytes, " bytes to work in");
    buffer = {data, bytes};
  }
  data_ = buffer.data;
  ++stack.depth;
}

Scratch::~Scratch() {
  Stack& stack = thread_stack;
  Buffer& buffer = stack.buffers[--stack.depth];
  if (buffer.bytes > kMaxKeptBytes) buffer.release();
}

}  // namespace qg::cpu
