#include <pthread.h>

#include <optional>

#include "core/error.h"
#include "cuda/backend.h"
#include "cuda/context.h"
#include "cuda/kernels.h"

namespace qg::cuda {
namespace {

constexpr int kOldestArchitecture = 8;

// Even counting devices starts the driver, and its state does not survive a fork.
bool forked_after_start = false;
std::optional<Context> started;

int attribute(cudaDeviceAttr which) {
  int value;
  QG_CUDA(cudaDeviceGetAttribute, &value, which, 0);
  return value;
}

std::string probe() {
  int count = 0;
  const cudaError_t status = cudaGetDeviceCount(&count);
  if (status != cudaSuccess) static_cast<void>(cudaGetLastError());
  if (status == cudaErrorInsufficientDriver)
    return "no NVIDIA driver for CUDA " + std::to_string(CUDART_VERSION / 1000) +
           " or later was found";
  if (status == cudaErrorNoDevice || (status == cudaSuccess && count == 0))
    return "no NVIDIA GPU was found";
  if (status != cudaSuccess)
    return std::string("the NVIDIA driver did not start: ") + cudaGetErrorString(status);
  pthread_atfork(nullptr, nullptr, [] { forked_after_start = true; });
  const int major = attribute(cudaDevAttrComputeCapabilityMajor);
  if (major < kOldestArchitecture)
    return "the GPU has compute capability " + std::to_string(major) +
           ".x, and 8.0 or later is needed";
  return "";
}

Context start() {
  if (const std::string reason = obstacle(); !reason.empty()) fail("cuda", reason);
  Context fresh;
  fresh.multiprocessors = attribute(cudaDevAttrMultiProcessorCount);
  QG_CUDA(cudaStreamCreateWithFlags, &fresh.stream, cudaStreamNonBlocking);
  void *host_fault, *fault, *counters;
  QG_CUDA(cudaHostAlloc, &host_fault, sizeof(Fault), cudaHostAllocMapped);
  QG_CUDA(cudaHostGetDevicePointer, &fault, host_fault, 0);
  fresh.host_fault = new (host_fault) Fault{};
  fresh.fault = static_cast<Fault*>(fault);
  constexpr size_t kCounterBytes = (kArrivalCounters + 1) * sizeof(int);
  QG_CUDA(cudaMalloc, &counters, kCounterBytes);
  QG_CUDA(cudaMemsetAsync, counters, 0, kCounterBytes, fresh.stream);
  fresh.arrivals = static_cast<int*>(counters);
  fresh.fault_pending = fresh.arrivals + kArrivalCounters;
  return fresh;
}

}  // namespace

void check_status(cudaError_t status, const char* call) {
  if (status == cudaSuccess) return;
  static_cast<void>(cudaGetLastError());
  if (status == cudaErrorMemoryAllocation)
    fail<OutOfMemoryError>("cuda", call, " ran out of memory");
  fail("cuda", call, " failed: ", cudaGetErrorString(status));
}

std::string obstacle() {
  if (forked_after_start)
    return "CUDA cannot be used in a process forked after CUDA was started; start processes with "
           "multiprocessing's 'spawn' method";
  static const std::string found = probe();
  return found;
}

const Context& context() {
  if (!started || forked_after_start) started = start();
  return *started;
}

void require_device() { context(); }

std::string device_name() {
  require_device();
  cudaDeviceProp properties;
  QG_CUDA(cudaGetDeviceProperties, &properties, 0);
  return properties.name;
}

const KernelTable& kernels() {
#define QG_ENTRY(kernel, Args) kernel,
  static constexpr KernelTable table = {QG_KERNELS(QG_ENTRY)};
#undef QG_ENTRY
  return table;
}

void synchronize() { QG_CUDA(cudaStreamSynchronize, context().stream); }

void raise_pending_fault() {
  const Context& current = context();
  if (!*static_cast<volatile bool*>(&current.host_fault->raised)) return;
  // Another thread may have queued more since the caller waited.
  synchronize();
  const Fault fault = std::exchange(*current.host_fault, {});
  QG_CUDA(cudaMemsetAsync, current.fault_pending, 0, sizeof(int), current.stream);
  fail_check(fault.check, fault.value);
}

}  // namespace qg::cuda
