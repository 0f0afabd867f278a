#include "kernels/transfer.h"

#include "cuda/backend.h"
#include "kernels/launch.h"

namespace qg {
namespace {

[[maybe_unused]] const bool has_gpu_allocator =
    (set_gpu_memory({cuda::acquire_memory, cuda::release_memory}), true);

template <class Wait>
void wait_for_gpu(Wait wait) {
  cuda::require_device();
  {
    const Unlocked unlocked;
    wait();
  }
  cuda::raise_pending_fault();
}

}  // namespace

void transfer(const Tensor& target, const Tensor& source) {
  const size_t bytes = source.numel() * itemsize(source.dtype());
  if (bytes == 0) return;
  if (target.device() == Device::Cuda) return cuda::upload(target.data(), source.data(), bytes);
  wait_for_gpu(
      [to = target.data(), from = source.data(), bytes] { cuda::download(to, from, bytes); });
}

void synchronize() { wait_for_gpu(cuda::synchronize); }

}  // namespace qg
