#include "kernels/launch.h"

#include "core/error.h"
#include "cpu/instruction_sets.h"

namespace qg {
namespace {

// About 50 microseconds. Below it, winning the lock back can cost more than the launch.
constexpr int64_t kLongWork = 500'000;

InterpreterLock interpreter_lock = {[]() -> void* { return nullptr; }, [](void*) {}};

class Unlocked {
 public:
  Unlocked() : token_(interpreter_lock.release()) {}
  ~Unlocked() { interpreter_lock.reacquire(token_); }

 private:
  void* token_;
};

template <class Args>
void dispatch(Device, void (*KernelTable::*entry)(const Args&), const Args& args) {
  const auto kernel = cpu::active_kernels().*entry;
  if (args.work() < kLongWork) return kernel(args);
  Unlocked unlocked;
  kernel(args);
}

}  // namespace

#define QG_DEFINE(kernel, Args) \
  void launch(Device device, const Args& args) { dispatch(device, &KernelTable::kernel, args); }
QG_KERNELS(QG_DEFINE)
#undef QG_DEFINE

void set_interpreter_lock(InterpreterLock lock) { interpreter_lock = lock; }

void fail_check(const CheckArgs& check, Scalar value) {
  switch (check.requirement) {
    case Requirement::Label:
      fail<IndexError>(check.op, check.what, " ", value.as<int64_t>(),
                       " is out of range: expected 0 to ", check.size - 1, " for size ",
                       check.size);
    case Requirement::Index:
      fail<IndexError>(check.op, check.what, " ", value.as<int64_t>(),
                       " is out of range for a dimension of size ", check.size);
    case Requirement::Probability:
      fail(check.op, check.what, " must be between 0 and 1, got ", value.as<double>());
    case Requirement::NonZero:
      break;
  }
  fail(check.op, "integer division by zero (ZeroDivisionError)");
}

}  // namespace qg
