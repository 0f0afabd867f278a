#include "cpu/thread_pool.h"

#include <pthread.h>
#include <signal.h>

#include <algorithm>
#include <atomic>
#include <chrono>
#include <condition_variable>
#include <cstring>
#include <mutex>
#include <thread>
#include <utility>

#include "cpu/float_mode.h"
#include "cpu/thread_policy.h"

namespace qg::cpu {
namespace {

using Clock = std::chrono::steady_clock;
using namespace std::chrono_literals;

// A waiting thread spins, then lets others have its core between looks, then sleeps.
constexpr auto kSpinTime = 30us;
constexpr auto kYieldTime = 400us;
constexpr int kLooksBeforeHelping = 128;

void relax() {
#if defined(__x86_64__)
  __builtin_ia32_pause();
#elif defined(__aarch64__)
  asm volatile("yield");
#endif
}

// Starts to win a cache line back for writing.
void claim_line(const void* address) {
#if defined(__x86_64__)
  asm volatile("prefetchw %0" : : "m"(*static_cast<const char*>(address)));
#else
  __builtin_prefetch(address, 1);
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

  // Returns whether the thread was asleep.
  bool wake() {
    if (!asleep_ || !asleep_.exchange(false)) return false;
    std::lock_guard lock(mutex_);
    wakeup_.notify_one();
    return true;
  }

 private:
  std::atomic<bool> asleep_ = false;
  std::mutex mutex_;
  std::condition_variable wakeup_;
};

// One thread's runs of tasks, as three counts that only grow. Each has a cache line to itself, so
// that a launch costs one transfer to the worker and one back. Any thread may claim a posted task.
// A claim keeps the job alive, so the job is read only after one; a thread that wakes late finds
// nothing to claim, and nobody waits for it.
struct Share {
  alignas(128) std::atomic<int64_t> posted = 0;
  int64_t task_offset;  // from a claim's count to its task
  Tasks tasks;
  int threads;
  uint32_t float_mode;
  alignas(128) std::atomic<int64_t> claimed = 0;
  alignas(128) std::atomic<int64_t> finished = 0;
  alignas(128) Waiter waiter;

  bool has_tasks() const { return claimed < posted; }
  bool is_done() const { return finished == posted; }

  int64_t claim() {
    for (int64_t count = claimed; count < posted;)
      if (claimed.compare_exchange_weak(count, count + 1)) return count + task_offset;
    return -1;
  }
};

class Pool {
 public:
  bool try_run(int threads, Tasks tasks) {
    if (busy_.exchange(true, std::memory_order_acquire)) return false;
    threads = start_workers(threads);
    // Workers read a copy: lines of the caller's stack would have to be won back from them.
    tasks.context = std::memcpy(contexts_[turn_ ^= 1], tasks.context, tasks.context_bytes);
    const bool all_awake = post(threads, tasks);
    for (int offset = 0; offset < kMaxContextBytes; offset += 64)
      claim_line(contexts_[turn_ ^ 1] + offset);
    drain(0, 0);
    // Looking for unclaimed tasks slows the next launch, so prompt workers get a moment first.
    const bool prompt = all_awake && tasks.count == threads;
    int patience = prompt ? kLooksBeforeHelping : 0;
    for (int t = 1; t < threads; ++t) {
      for (; patience > 0 && !shares_[t]->is_done(); --patience) relax();
      if (!shares_[t]->is_done()) drain(0, t);
    }
    for (int t = 0; t < threads; ++t)
      shares_[0]->waiter.wait([&] { return shares_[t]->is_done(); });
    const std::exception_ptr error = std::exchange(error_, nullptr);
    busy_.store(false, std::memory_order_release);
    if (error) std::rethrow_exception(error);
    return true;
  }

 private:
  // Returns whether every worker was awake.
  bool post(int threads, const Tasks& tasks) {
    for (int t = threads - 1; t >= 0; --t) {
      Share& share = *shares_[t];
      const int64_t first = int64_t{tasks.count} * t / threads,
                    end = int64_t{tasks.count} * (t + 1) / threads;
      const int64_t before = share.posted.load(std::memory_order_relaxed);
      share.task_offset = first - before;
      share.tasks = tasks;
      share.threads = threads;
      share.float_mode = float_mode();
      share.posted.store(before + end - first, std::memory_order_release);
    }
    // Each worker either sees its tasks or is seen to be asleep.
    std::atomic_thread_fence(std::memory_order_seq_cst);
    bool all_awake = true;
    for (int t = 1; t < threads; ++t) all_awake &= !shares_[t]->waiter.wake();
    return all_awake;
  }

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
    Share& own = *shares_[self];
    for (;;) {
      own.waiter.wait([&] { return own.has_tasks(); });
      const int threads = drain(self, self);
      for (int step = 1; step < threads; ++step) drain(self, (self + step) % threads);
    }
  }

  // Runs what is unclaimed in one share. Returns how many shares are worth visiting after it.
  int drain(int self, int owner) {
    Share& share = *shares_[owner];
    int finished = 0;
    for (int64_t task; (task = share.claim()) >= 0; ++finished) {
      if (self > 0 && finished == 0) prepare_for(share);
      run(share.tasks, task);
    }
    if (finished == 0) return 0;
    const int visits = share.tasks.count > share.threads ? share.threads : 0;
    share.finished += finished;
    if (self > 0) shares_[0]->waiter.wake();
    return visits;
  }

  static void prepare_for(const Share& share) {
    for (int offset = 0; offset < share.tasks.context_bytes; offset += 64)
      __builtin_prefetch(static_cast<const char*>(share.tasks.context) + offset);
    if (float_mode() != share.float_mode) set_float_mode(share.float_mode);
  }

  void run(const Tasks& tasks, int64_t task) {
    try {
      tasks.function(tasks.context, task);
    } catch (const std::exception&) {
      std::lock_guard lock(error_mutex_);
      error_ = std::current_exception();
    }
  }

  Share* shares_[kMaxThreads] = {new Share};
  alignas(128) std::byte contexts_[2][kMaxContextBytes];
  alignas(128) std::atomic<bool> busy_ = false;
  int turn_ = 0;
  int started_ = 1;
  std::mutex error_mutex_;
  std::exception_ptr error_;
};

// Never destroyed, since another thread may be using it at exit. A forked child has none of the
// parent's workers, so it starts afresh.
Pool* pool = new Pool;
[[maybe_unused]] const int fork_handler = pthread_atfork(nullptr, nullptr, [] { pool = new Pool; });

}  // namespace

void run_tasks(int threads, const Tasks& tasks) {
  threads = std::min(threads, tasks.count);
  if (threads > 1 && pool->try_run(threads, tasks)) return;
  for (int task = 0; task < tasks.count; ++task) tasks.function(tasks.context, task);
}

}  // namespace qg::cpu
