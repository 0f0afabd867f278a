// The GIL, as the layers below the bindings see it. It guards everything but a running kernel.
#pragma once

namespace qg {

struct InterpreterLock {
  void* (*release)();
  void (*reacquire)(void* token);
};
void set_interpreter_lock(InterpreterLock lock);

// Lets other Python threads run. No tensor may be touched meanwhile.
class Unlocked {
 public:
  Unlocked();
  ~Unlocked();

 private:
  bool released_;
  void* token_ = nullptr;
};

// Makes a sequence of launches atomic: while one exists, no thread gives up the lock in an op.
class KeepLocked {
 public:
  KeepLocked();
  ~KeepLocked();
};

// Returns once no other thread is in the middle of an op.
void wait_for_other_ops();

}  // namespace qg
