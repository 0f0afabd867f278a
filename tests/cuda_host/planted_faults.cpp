// Reverses an array through shared memory, with the one fault that the command line names.
// Exits with 0 only if the launch succeeds and the result is right.
#include <cuda_runtime.h>

#include <cstdio>
#include <numeric>
#include <string_view>
#include <vector>

namespace {

constexpr int kCount = 250, kThreads = 256;

struct Args {
  int *in, *out;
  char fault[32];
};

__global__ void reverse(const Args args) {
  const std::string_view fault = args.fault;
  int* const staged = reinterpret_cast<int*>(shared_memory);
  const int i = static_cast<int>(threadIdx.x);
  if (fault == "early-exit" && i >= kCount) return;
  if (i < kCount || fault == "read-past-end")
    staged[i + (fault == "shared-overrun" ? 7 : 0)] = args.in[i];
  if (fault != "missing-barrier") __syncthreads();
  if (i < kCount && fault == "unset-output") args.out[i] += staged[kCount - 1 - i];
  if (i < kCount && fault != "unset-output") args.out[i] = staged[kCount - 1 - i];
  if (i == kCount && fault == "write-past-end") args.out[i] = 0;
}

}  // namespace

int main(int, char** arguments) {
  const std::string_view fault = arguments[1];
  constexpr size_t kBytes = kCount * sizeof(int);
  std::vector<int> values(kCount);
  std::iota(values.begin(), values.end(), 0);
  Args args = {};
  fault.copy(args.fault, sizeof args.fault - 1);
  cudaLaunchConfig_t config = {dim3(1), dim3(fault == "huge-block" ? 2048 : kThreads),
                               fault == "huge-shared" ? 49 << 10 : kThreads * sizeof(int), nullptr};
  cudaStreamCreateWithFlags(&config.stream, cudaStreamNonBlocking);
  cudaMalloc(reinterpret_cast<void**>(&args.in), kBytes);
  cudaMalloc(reinterpret_cast<void**>(&args.out), kBytes);
  cudaMemcpyAsync(args.in, values.data(), kBytes, cudaMemcpyHostToDevice, config.stream);
  if (cudaLaunchKernelEx(&config, reverse, args)) return std::puts("refused"), 1;
  if (fault == "host-read") return *static_cast<volatile int*>(args.out) * 0;
  if (fault == "early-free") cudaFree(args.in);
  cudaMemcpyAsync(values.data(), args.out, kBytes, cudaMemcpyDeviceToHost, config.stream);
  for (int i = 0; i < kCount; ++i)
    if (values[i] != kCount - 1 - i) return std::puts("wrong result"), 1;
  return 0;
}
