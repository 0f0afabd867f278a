// The worker threads. Results never depend on which thread runs a task, or on how many there are.
#pragma once

#include <cstdint>

namespace qg::cpu {

inline constexpr int kMaxThreads = 1024;

int thread_count();
void set_thread_count(int64_t count);

// How many threads pay for themselves on work of about this many cycles.
int threads_for(int64_t cycles);

using TaskFunction = void (*)(const void* context, int64_t task);

// Runs tasks [0, count) on up to `threads` threads, the caller among them. Thread t starts on the
// t-th run of consecutive tasks, so data cut the same way twice stays in the same core's cache.
// While the pool is busy, as in a nested call, the caller runs them all itself.
void run_tasks(int threads, int64_t count, TaskFunction function, const void* context);

}  // namespace qg::cpu
