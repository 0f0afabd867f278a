// Runs a grid one block at a time, with a fiber for each thread. A warp that can go on does so
// before any other, so warps drift as far apart as their barriers allow.
#include <setjmp.h>
#include <ucontext.h>

#include <algorithm>
#include <cstdlib>
#include <numeric>
#include <random>
#include <string>
#include <utility>
#include <vector>

#include "shim.h"

dim3 threadIdx, blockIdx;
char shared_memory[];

namespace shim {
namespace {

constexpr size_t kStackBytes = 128 << 10;

struct Fiber {
  jmp_buf state;
  Guarded stack{kStackBytes, 64};
  int exchanges = 0;
};

struct Warp {
  Slot slots[2][32];
  int arrived = 0;
};

std::mt19937 order;
jmp_buf scheduler;
std::vector<Fiber*> fibers;
const std::function<void()>* kernel;

struct Block {
  unsigned size = 0, exited = 0, at_barrier = 0;
  int barrier_line = 0;
  bool votes = false, last_votes = false;
  std::vector<unsigned> ready;
  Warp warps[32];
} block;

[[gnu::noinline]] void switch_stacks(jmp_buf from, jmp_buf to) {
  if (!_setjmp(from)) _longjmp(to, 1);
}

void suspend() { switch_stacks(fibers[threadIdx.x]->state, scheduler); }

[[noreturn]] void serve() {
  for (;; ++block.exited) {
    suspend();
    (*kernel)();
  }
}

// ucontext only starts a fiber: switching with it would cost a system call each time.
[[gnu::noinline]] void add_fiber() {
  threadIdx.x = static_cast<unsigned>(fibers.size());
  ucontext_t start;
  getcontext(&start);
  start.uc_stack = {
      .ss_sp = fibers.emplace_back(new Fiber)->stack.data(), .ss_flags = 0, .ss_size = kStackBytes};
  makecontext(&start, serve, 0);
  if (!_setjmp(scheduler)) setcontext(&start);
}

void make_warp_ready(unsigned warp) {
  const unsigned scramble = order() % 32;
  for (unsigned lane = 0; lane < 32; ++lane) block.ready.push_back(warp * 32 + (lane ^ scramble));
}

void make_block_ready() {
  unsigned warps[32];
  std::iota(warps, warps + block.size / 32, 0);
  std::shuffle(warps, warps + block.size / 32, order);
  std::for_each(warps, warps + block.size / 32, make_warp_ready);
}

void run_block() {
  block.exited = 0;
  for (unsigned thread = 0; thread < block.size; ++thread) fibers[thread]->exchanges = 0;
  for (make_block_ready(); !block.ready.empty();) {
    threadIdx.x = block.ready.back();
    block.ready.pop_back();
    switch_stacks(scheduler, fibers[threadIdx.x]->state);
  }
  if (block.exited < block.size) die("only some threads reached a barrier or a warp exchange");
}

bool is_skipped(const char* file, int line) {
  static const char* const skipped = std::getenv("SHIM_SKIP_BARRIER");
  return skipped && (file + (":" + std::to_string(line))).ends_with(skipped);
}

}  // namespace

void run_grid(const cudaLaunchConfig_t& config, const std::function<void()>& thread) {
  block.size = config.blockDim.x;
  while (fibers.size() < block.size) add_fiber();
  kernel = &thread;
  const Guarded shared(config.dynamicSmemBytes, 128);
  shim_shared_memory = reinterpret_cast<char (*)[]>(shared.data());
  std::vector<unsigned> blocks(config.gridDim.x);
  std::iota(blocks.begin(), blocks.end(), 0);
  std::shuffle(blocks.begin(), blocks.end(), order);
  for (const unsigned index : blocks) {
    blockIdx.x = index;
    std::memset(shared.data(), kPoison, shared.bytes());
    run_block();
  }
  shared.check_margins();
}

bool block_barrier(bool vote, const char* file, int line) {
  if (is_skipped(file, line)) return vote;
  if (block.at_barrier > 0 && block.barrier_line != line) die("threads wait at different barriers");
  block.barrier_line = line;
  block.votes |= vote;
  if (++block.at_barrier == block.size) {
    block.at_barrier = 0;
    block.last_votes = std::exchange(block.votes, false);
    make_block_ready();
  }
  suspend();
  return block.last_votes;
}

const Slot* warp_exchange(unsigned mask, const void* bytes, size_t count) {
  if (mask != ~0u) die("only exchanges across a whole warp are emulated");
  Warp& warp = block.warps[threadIdx.x / 32];
  Slot* const slots = warp.slots[fibers[threadIdx.x]->exchanges++ % 2];
  std::memcpy(slots[threadIdx.x % 32].bytes, bytes, count);
  if (++warp.arrived == 32) {
    warp.arrived = 0;
    make_warp_ready(threadIdx.x / 32);
  }
  suspend();
  return slots;
}

}  // namespace shim
