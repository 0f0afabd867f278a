// The back end's own state: the stream, and what lives as long as it does.
#pragma once

#include <cuda_runtime.h>

#include "core/allocator.h"
#include "kernels/args.h"

namespace qg::cuda {

// Raises with the name of the call that failed.
void check_status(cudaError_t status, const char* call);
#define QG_CUDA(call, ...) ::qg::cuda::check_status(call(__VA_ARGS__), #call)

// The first bad value that a check kernel found, in host memory that the device can write.
struct Fault {
  CheckArgs check;
  Scalar value;
  bool raised;
};

inline constexpr int kArrivalCounters = 1024;

struct Context {
  cudaStream_t stream;
  int multiprocessors;
  Fault *host_fault, *fault;  // the same record, as each side addresses it
  // Set from a failed check until the host has raised it. Kernels leave weights alone meanwhile.
  int* fault_pending;
  // Zero between launches: how many blocks have delivered their part of each tile of a product.
  int* arrivals;
};

// Starts CUDA on first use, and raises if it cannot be used.
const Context& context();

// Device memory for the launches that follow. Handing it back early is safe, since whatever
// reuses it is queued behind them.
class Workspace {
 public:
  explicit Workspace(size_t bytes)
      : bytes_(bytes), data_(bytes ? allocator_for(Device::Cuda).allocate(bytes) : nullptr) {}
  Workspace(const Workspace&) = delete;
  Workspace& operator=(const Workspace&) = delete;
  ~Workspace() {
    if (data_) allocator_for(Device::Cuda).free(data_, bytes_);
  }

  template <class T>
  T* as() const {
    return static_cast<T*>(data_);
  }

 private:
  size_t bytes_;
  void* data_;
};

}  // namespace qg::cuda
