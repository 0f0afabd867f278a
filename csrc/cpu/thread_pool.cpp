#include "cpu/thread_pool.h"

#include <pthread.h>
#include <signal.h>

#include <algorithm>
#include <atomic>
#include <chrono>
#include <condition_variable>
#include <mutex>
#include <thread>
#include <utility>

#include "core/error.h"
#include "cpu/float_mode.h"
#include "cpu/machine.h"

namespace qg::cpu {
namespace {

using Clock = std::chrono::steady_clock;
using namespace std::chrono_literals;

// Handing work to a spinning thread and hearing back costs a few cache-line transfers.
constexpr int64_t kMinCyclesPerThread = 2500;

// A waiting thread spins, then lets others have its core between looks, then sleeps.
constexpr auto kSpinTime = 30us;
constexpr auto kYieldTime = 400us;

void relax() {
#if defined(__x86_64__)
  __builtin_ia32_pause();
#elif defined(__aarch64__)
  asm volatile("yield");
#endif
}

// A place where one thread waits for a condition that others make true.
class Waiter {
 public:
  template <class Condition>
  void wait(Condition ready) {
    if (ready()) return;
    const auto start = Clock::now();
    for (Clock::duration waited{}; waited < kYieldTime; waited = Clock::now() - start) {
      if (waited > kSpinTime) std::this_thread::yield();
      for (int look = 0; look < 32; ++look) {
        if (ready()) return;
        relax();
      }
    }
    std::unique_lock lock(mutex_);
    while (asleep_ = true, !ready()) wakeup_.wait(lock);
    asleep_ = false;
  }

  void wake() {
    if (!asleep_ || !asleep_.exchange(false)) return;
    std::lock_guard lock(mutex_);
    wakeup_.notify_one();
  }

 private:
  std::atomic<bool> asleep_ = false;
  std::mutex mutex_;
  std::condition_variable wakeup_;
};

struct Job {
  TaskFunction function;
  const void* context;
  int threads;
  uint32_t float_mode;
};

// One thread's run of tasks. Its owner claims from the front and others from the back. A claim
// keeps the job alive, so `job` is read only after one; a thread that wakes late finds nothing to
// claim, and nobody waits for it.
struct alignas(128) Share {
  std::atomic<uint64_t> unclaimed = 0;  // first << 32 | end
  Job job;
  alignas(128) Waiter waiter;

  static bool has_tasks(uint64_t range) { return range >> 32 < (range & UINT32_MAX); }

  int64_t claim(bool from_front) {
    uint64_t range = unclaimed;
    while (has_tasks(range))
      if (unclaimed.compare_exchange_weak(range, from_front ? range + (1ull << 32) : range - 1))
        return from_front ? range >> 32 : (range & UINT32_MAX) - 1;
    return -1;
  }
};

class Pool {
 public:
  bool try_run(int threads, int64_t count, TaskFunction function, const void* context) {
    if (busy_.exchange(true, std::memory_order_acquire)) return false;
    const Job job = {function, context, start_workers(threads), float_mode()};
    unfinished_.store(count, std::memory_order_relaxed);
    for (int t = job.threads - 1; t >= 0; --t) {
      shares_[t]->job = job;
      const uint64_t first = count * t / job.threads, end = count * (t + 1) / job.threads;
      shares_[t]->unclaimed = first << 32 | end;
      if (t > 0) shares_[t]->waiter.wake();
    }
    work(0, job, shares_[0]->claim(true));
    shares_[0]->waiter.wait([&] { return unfinished_ == 0; });
    const std::exception_ptr error = std::exchange(error_, nullptr);
    busy_.store(false, std::memory_order_release);
    if (error) std::rethrow_exception(error);
    return true;
  }

 private:
  // Returns how many threads there are to use, which is fewer if the system refuses more.
  int start_workers(int threads) {
    if (started_ >= threads) return threads;
    // Workers inherit a mask that leaves signals to the interpreter's own threads.
    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    try {
      for (; started_ < threads; ++started_) {
        if (!shares_[started_]) shares_[started_] = new Share;
        std::thread([this, self = started_] { serve(self); }).detach();
      }
    } catch (const std::exception&) {
      threads = started_;
    }
    pthread_sigmask(SIG_SETMASK, &before, nullptr);
    return threads;
  }

  [[noreturn]] void serve(int self) {
    Share& share = *shares_[self];
    for (;;) {
      share.waiter.wait([&] { return Share::has_tasks(share.unclaimed); });
      const int64_t task = share.claim(true);
      if (task < 0) continue;
      if (float_mode() != share.job.float_mode) set_float_mode(share.job.float_mode);
      work(self, share.job, task);
    }
  }

  // Runs `task`, the rest of this thread's share, and then whatever others have left.
  void work(int self, const Job job, int64_t task) {
    int64_t finished = 0;
    for (int step = 0; step < job.threads; ++step) {
      Share& share = *shares_[(self + step) % job.threads];
      if (step > 0) task = share.claim(false);
      for (; task >= 0; task = share.claim(step == 0), ++finished) run(job, task);
    }
    if (unfinished_.fetch_sub(finished) == finished && self > 0) shares_[0]->waiter.wake();
  }

  void run(const Job& job, int64_t task) {
    try {
      job.function(job.context, task);
    } catch (const std::exception&) {
      std::lock_guard lock(error_mutex_);
      error_ = std::current_exception();
    }
  }

  Share* shares_[kMaxThreads] = {new Share};
  alignas(128) std::atomic<int64_t> unfinished_ = 0;
  alignas(128) std::atomic<bool> busy_ = false;
  int started_ = 1;
  std::mutex error_mutex_;
  std::exception_ptr error_;
};

// Never destroyed, since another thread may be using it at exit. A forked child has none of the
// parent's workers, so it starts afresh.
Pool* pool = new Pool;
[[maybe_unused]] const int fork_handler = pthread_atfork(nullptr, nullptr, [] { pool = new Pool; });

std::atomic<int> wanted_threads = std::min(available_cores(), kMaxThreads);

}  // namespace

int thread_count() { return wanted_threads.load(std::memory_order_relaxed); }

void set_thread_count(int64_t count) {
  if (count < 1 || count > kMaxThreads)
    fail("set_num_threads", "expected 1 to ", kMaxThreads, " threads, got ", count);
  wanted_threads = static_cast<int>(count);
}

int threads_for(int64_t cycles) {
  // The caller posts shares one at a time, so each further thread has to bring more.
  const int limit = thread_count();
  int threads = 1;
  while (threads < limit && cycles >= kMinCyclesPerThread * (threads + 1) * (1 + threads / 8))
    ++threads;
  return threads;
}

void run_tasks(int threads, int64_t count, TaskFunction function, const void* context) {
  threads = static_cast<int>(std::min<int64_t>(threads, count));
  if (threads > 1 && pool->try_run(threads, count, function, context)) return;
  for (int64_t task = 0; task < count; ++task) function(context, task);
}

}  // namespace qg::cpu
