// Loops over the thread pool. `cycles` estimates the whole loop's cost on one core.
#pragma once

#include "cpu/isa/simd.h"
#include "cpu/thread_policy.h"
#include "cpu/thread_pool.h"

namespace qg::cpu::QG_ISA {

template <class Body>
void parallel_tasks(int threads, int64_t count, const Body& body) {
  static_assert(sizeof(Body) <= kMaxContextBytes && std::is_trivially_copy_constructible_v<Body>);
  const auto call = [](const void* context, int64_t task) {
    (*static_cast<const Body*>(context))(task);
  };
  run_tasks(threads, {call, &body, sizeof body, static_cast<int>(count)});
}

// Long work is cut finer than one task a thread, so that a slow core is helped by the others.
QG_INLINE int64_t tasks_for(int threads, int64_t cycles) {
  return threads == 1 ? 1 : threads * lesser(1 + cycles / threads / 100'000, 8);
}

// Where the i-th of `parts` near-equal runs of [0, count) begins, at a multiple of `grain`.
QG_INLINE int64_t cut(int64_t count, int64_t grain, int64_t parts, int64_t i) {
  return lesser(ceil_div(count, grain) * i / parts * grain, count);
}

// Calls `body(begin, end)` on runs that cover [0, count).
template <class Body>
void parallel_for(int64_t count, int64_t grain, int64_t cycles, const Body& body) {
  const int threads = threads_for(cycles);
  const int64_t tasks = lesser(tasks_for(threads, cycles), ceil_div(count, grain));
  if (tasks == 1) return body(0, count);
  parallel_tasks(threads, tasks, [=](int64_t task) {
    body(cut(count, grain, tasks, task), cut(count, grain, tasks, task + 1));
  });
}

}  // namespace qg::cpu::QG_ISA
