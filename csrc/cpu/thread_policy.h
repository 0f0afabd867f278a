// How many threads a piece of work gets.
#pragma once

#include <cstdint>

namespace qg::cpu {

inline constexpr int kMaxThreads = 1024;

int thread_count();
void set_thread_count(int64_t count);

// How many threads pay for themselves on work of about this many cycles. The answer adapts to the
// machine's state, so it may decide who computes a result but never how.
int threads_for(int64_t cycles);

// The least work that `threads_for` currently gives a thread.
int64_t cycles_per_thread();

}  // namespace qg::cpu
