// Sharing microseconds of work pays while cores exchange cache lines quickly, and halves the speed
// when they do not: on different chiplets, say, or beside another job. A virtual machine can move
// between the two at any moment. So each calling thread measures its own rate of progress, and now
// and then tries a neighbouring threshold.
#include "cpu/thread_policy.h"

#include <algorithm>
#include <atomic>
#include <chrono>

#include "core/error.h"
#include "cpu/machine.h"

namespace qg::cpu {
namespace {

using Clock = std::chrono::steady_clock;

// The least work for each thread, in cycles, from most eager to least.
constexpr int64_t kThresholds[] = {1500, 40'000, 200'000};
constexpr int kLevels = std::size(kThresholds);

// A window spans several training steps, so that two windows hold the same mix of kernels.
// Long calls count several times, which keeps a bad trial short.
constexpr int kWindowCalls = 256;
constexpr int64_t kCyclesPerExtraCall = 50'000;
constexpr int kSettlingCalls = 96;  // for workers to wake and data to move after a change
constexpr int kShortestWait = 2, kLongestWait = 96;  // windows between trials

class Governor {
 public:
  int64_t threshold_for(int64_t cycles) {
    progress_ += cycles;
    calls_left_ -= 1 + static_cast<int>(std::min<int64_t>(cycles / kCyclesPerExtraCall, 7));
    if (calls_left_ <= 0) end_window();
    return threshold();
  }

  int64_t threshold() const { return kThresholds[level_]; }

 private:
  void end_window() {
    const Clock::time_point now = Clock::now();
    const double rate =
        static_cast<double>(progress_) / static_cast<double>((now - start_).count() + 1);
    const int before = level_;
    if (!settling_) level_ == best_level_ ? watch(rate) : judge_trial(rate);
    settling_ = level_ != before;
    calls_left_ = settling_ ? kSettlingCalls : kWindowCalls;
    progress_ = 0;
    start_ = now;
  }

  void watch(double rate) {
    // One slow window is usually a pause in the program; two mean that something has changed.
    const double recent = std::max(rate, previous_rate_);
    if (recent < 0.7 * best_rate_ || recent > 1.4 * best_rate_) wait_ = kShortestWait;
    previous_rate_ = rate;
    best_rate_ = recent;
    if (++waited_ < wait_) return;
    trial_step_ = trial_step_ % (kLevels - 1) + 1;
    level_ = (best_level_ + trial_step_) % kLevels;
  }

  void judge_trial(double rate) {
    // Eagerness is preferred where it makes no difference, since it suits the next large kernel.
    const bool wins = rate > best_rate_ * (level_ < best_level_ ? 1.01 : 1.04);
    if (wins) {
      best_level_ = level_;
      best_rate_ = previous_rate_ = rate;
    }
    level_ = best_level_;
    wait_ = wins ? kShortestWait : std::min(2 * wait_, kLongestWait);
    waited_ = 0;
  }

  int level_ = 0, best_level_ = 0, trial_step_ = 1;
  int calls_left_ = kSettlingCalls, wait_ = kShortestWait, waited_ = 0;
  bool settling_ = true;
  int64_t progress_ = 0;
  double best_rate_ = 0, previous_rate_ = 0;
  Clock::time_point start_;
};

thread_local Governor governor;
std::atomic<int> wanted_threads = std::min(available_cores(), kMaxThreads);

}  // namespace

int thread_count() { return wanted_threads.load(std::memory_order_relaxed); }

void set_thread_count(int64_t count) {
  if (count < 1 || count > kMaxThreads)
    fail("set_num_threads", "expected 1 to ", kMaxThreads, " threads, got ", count);
  wanted_threads = static_cast<int>(count);
  governor = {};
}

int threads_for(int64_t cycles) {
  const int limit = thread_count();
  if (limit == 1 || cycles < 2 * kThresholds[0]) return 1;
  const int64_t threshold = governor.threshold_for(cycles);
  // The caller posts shares one at a time, so each further thread has to bring more.
  int threads = 1;
  while (threads < limit && cycles >= (threads + 1) * (threshold + 200 * (threads - 1))) ++threads;
  return threads;
}

int64_t cycles_per_thread() { return governor.threshold(); }

}  // namespace qg::cpu
