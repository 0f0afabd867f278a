// Stands in for the back end in a build without CUDA.
#include "core/error.h"
#include "cuda/backend.h"

namespace qg::cuda {
namespace {

[[noreturn]] void refuse() { fail("cuda", obstacle()); }

}  // namespace

std::string obstacle() {
  return "this copy of quickgrad was built without CUDA; reinstall it with nvcc on the PATH";
}

const KernelTable& kernels() { refuse(); }
std::string device_name() { refuse(); }
void* acquire_memory(size_t) { refuse(); }
void release_memory(void*, size_t) { refuse(); }
void upload(void*, const void*, size_t) { refuse(); }
void require_device() { refuse(); }
void download(void*, const void*, size_t) { refuse(); }
void synchronize() { refuse(); }
void raise_pending_fault() { refuse(); }

}  // namespace qg::cuda
