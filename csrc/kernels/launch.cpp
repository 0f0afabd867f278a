#include "kernels/launch.h"

#include "core/error.h"
#include "cpu/instruction_sets.h"
#include "cuda/backend.h"

namespace qg {
namespace {

// About 50 microseconds. Below it, winning the lock back can cost more than the launch.
constexpr int64_t kLongWork = 500'000;

template <class Args>
void dispatch(Device device, void (*KernelTable::*entry)(const Args&), const Args& args) {
  if (device == Device::Cuda) return (cuda::kernels().*entry)(args);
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

uint32_t host_checksum(const void* data, int64_t bytes) {
  return cpu::active_kernels().checksum(data, bytes);
}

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
