#include "kernels/interpreter_lock.h"

#include <pthread.h>

#include <chrono>
#include <thread>

namespace qg {
namespace {

InterpreterLock interpreter_lock = {[]() -> void* { return nullptr; }, [](void*) {}};
int keepers = 0, unlocked_threads = 0;

// A forked child has none of the other threads.
[[maybe_unused]] const int fork_handler =
    pthread_atfork(nullptr, nullptr, [] { keepers = unlocked_threads = 0; });

}  // namespace

void set_interpreter_lock(InterpreterLock lock) { interpreter_lock = lock; }

Unlocked::Unlocked() : released_(keepers == 0) {
  if (!released_) return;
  ++unlocked_threads;
  token_ = interpreter_lock.release();
}

Unlocked::~Unlocked() {
  if (!released_) return;
  interpreter_lock.reacquire(token_);
  --unlocked_threads;
}

KeepLocked::KeepLocked() { ++keepers; }
KeepLocked::~KeepLocked() { --keepers; }

void wait_for_other_ops() {
  const KeepLocked no_new_ones;
  while (unlocked_threads > 0) {
    void* const token = interpreter_lock.release();
    std::this_thread::sleep_for(std::chrono::microseconds(50));
    interpreter_lock.reacquire(token);
  }
}

}  // namespace qg
