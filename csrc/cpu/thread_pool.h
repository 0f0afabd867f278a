// The worker threads. Results never depend on which thread runs a task, or on how many there are.
#pragma once

#include <cstdint>

namespace qg::cpu {

inline constexpr int kMaxContextBytes = 768;

struct Tasks {
  void (*function)(const void* context, int64_t task);
  const void* context;
  int context_bytes;  // the context is copied; every link in it costs workers a further fetch
  int count;
};

// Runs the tasks on up to `threads` threads, the caller among them. Thread t starts on the t-th
// run of consecutive tasks, so data cut the same way twice stays in the same core's cache.
// While the pool is busy, as in a nested call, the caller runs them all itself.
void run_tasks(int threads, const Tasks& tasks);

}  // namespace qg::cpu
