// A strict emulation of the parts of CUDA that quickgrad uses, for machines without a GPU.
//
// - Work runs only when the host waits for it, and device memory is inaccessible in between.
// - Fresh device and shared memory is poisoned, and ends at an inaccessible page.
// - Each thread runs until it has to wait for others, in an order that changes at every launch.
// - The documented launch limits are enforced.
//
// Environment: SHIM_DRIVER (absent, no-device, old-gpu), SHIM_MEMORY_MB, and SHIM_SKIP_BARRIER
// (FILE:LINE of a barrier to leave out).
#pragma once

#include <cstddef>
#include <cstdint>
#include <cstring>
#include <functional>

#define CUDART_VERSION 13000

#define __host__
#define __device__
#define __global__
#define __shared__
#define __grid_constant__
#define __forceinline__ inline
#define __launch_bounds__(...)
#define __align__(bytes)
// The standard library uses this spelling as an attribute, for which nothing is also valid.
#define __noinline__

// Turns `extern __shared__ char shared_memory[]` into a pointer that each launch sets.
#define shared_memory (*shim_shared_memory)
extern char shared_memory[];

enum cudaError_t {
  cudaSuccess = 0,
  cudaErrorInvalidValue = 1,
  cudaErrorMemoryAllocation = 2,
  cudaErrorInitializationError = 3,
  cudaErrorInvalidConfiguration = 9,
  cudaErrorInsufficientDriver = 35,
  cudaErrorNoDevice = 100,
};
enum cudaMemcpyKind { cudaMemcpyHostToDevice = 1, cudaMemcpyDeviceToHost = 2 };
enum cudaDeviceAttr { cudaDevAttrMultiProcessorCount = 16, cudaDevAttrComputeCapabilityMajor = 75 };
inline constexpr unsigned cudaStreamNonBlocking = 1, cudaEventDisableTiming = 2;
inline constexpr unsigned cudaHostAllocDefault = 0, cudaHostAllocMapped = 2;

using cudaStream_t = struct ShimStream*;
using cudaEvent_t = struct ShimEvent*;

struct dim3 {
  dim3(unsigned x = 1, unsigned y = 1, unsigned z = 1) : x(x), y(y), z(z) {}
  unsigned x, y, z;
};
struct cudaLaunchConfig_t {
  dim3 gridDim, blockDim;
  size_t dynamicSmemBytes;
  cudaStream_t stream;
};
struct cudaDeviceProp {
  char name[256];
};

cudaError_t cudaGetLastError();
const char* cudaGetErrorString(cudaError_t error);
cudaError_t cudaGetDeviceCount(int* count);
cudaError_t cudaDeviceGetAttribute(int* value, cudaDeviceAttr attribute, int device);
cudaError_t cudaGetDeviceProperties(cudaDeviceProp* properties, int device);
cudaError_t cudaMalloc(void** block, size_t bytes);
cudaError_t cudaFree(void* block);
cudaError_t cudaHostAlloc(void** block, size_t bytes, unsigned flags);
cudaError_t cudaHostGetDevicePointer(void** device, void* host, unsigned flags);
cudaError_t cudaMemsetAsync(void* block, int value, size_t bytes, cudaStream_t stream);
cudaError_t cudaMemcpyAsync(void* to, const void* from, size_t bytes, cudaMemcpyKind kind,
                            cudaStream_t stream);
cudaError_t cudaStreamCreateWithFlags(cudaStream_t* stream, unsigned flags);
cudaError_t cudaStreamSynchronize(cudaStream_t stream);
cudaError_t cudaEventCreateWithFlags(cudaEvent_t* event, unsigned flags);
cudaError_t cudaEventRecord(cudaEvent_t event, cudaStream_t stream);
cudaError_t cudaEventSynchronize(cudaEvent_t event);

namespace shim {

[[noreturn]] void die(const char* problem);
cudaError_t enqueue(cudaStream_t stream, std::function<void()> work);
cudaError_t launch(const cudaLaunchConfig_t& config, size_t argument_bytes,
                   std::function<void()> thread);
bool block_barrier(bool vote, const char* file, int line);

// Publishes this lane's bytes and waits for the warp. Returns all 32 lanes' slots, which stay
// valid until this lane's next exchange.
struct Slot {
  alignas(16) char bytes[64];
};
const Slot* warp_exchange(unsigned mask, const void* bytes, size_t count);

template <class T>
T read_slot(const Slot& slot) {
  T value;
  std::memcpy(&value, slot.bytes, sizeof value);
  return value;
}

}  // namespace shim

extern dim3 threadIdx, blockIdx;

template <class Args>
cudaError_t cudaLaunchKernelEx(const cudaLaunchConfig_t* config, void (*kernel)(Args),
                               const Args& args) {
  static_assert(std::is_trivially_copyable_v<Args>);
  return shim::launch(*config, sizeof args, [kernel, args] { kernel(args); });
}

#define __syncthreads() static_cast<void>(shim::block_barrier(false, __FILE__, __LINE__))
#define __syncthreads_or(vote) shim::block_barrier(vote, __FILE__, __LINE__)

inline unsigned __shfl_xor_sync(unsigned mask, unsigned value, int distance) {
  if (distance < 0 || distance > 31) shim::die("a shuffle reaches outside its warp");
  const unsigned lane = threadIdx.x % 32;
  return shim::read_slot<unsigned>(
      shim::warp_exchange(mask, &value, sizeof value)[lane ^ distance]);
}

inline unsigned __ballot_sync(unsigned mask, bool vote) {
  const shim::Slot* const slots = shim::warp_exchange(mask, &vote, sizeof vote);
  unsigned votes = 0;
  for (int lane = 0; lane < 32; ++lane)
    votes |= unsigned{shim::read_slot<bool>(slots[lane])} << lane;
  return votes;
}

// Threads take turns, so plain accesses are atomic and always visible.
inline void __threadfence() {}
inline int __popc(unsigned bits) { return __builtin_popcount(bits); }

struct alignas(16) uint4 {
  unsigned x, y, z, w;
};

inline void __stwb(uint4* address, uint4 value) {
  if (reinterpret_cast<uintptr_t>(address) % 16) shim::die("a 16-byte store is misaligned");
  *address = value;
}

template <class T>
T __ldcg(const T* address) {
  return *address;
}

template <class T>
T atomicExch(T* address, T value) {
  const T old = *address;
  *address = value;
  return old;
}

template <class T>
T atomicAdd(T* address, T value) {
  return atomicExch(address, *address + value);
}
