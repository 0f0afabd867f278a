// The driver, and its one stream.
#include <unistd.h>

#include <cstdio>
#include <cstdlib>
#include <deque>
#include <string_view>
#include <utility>

#include "shim.h"

struct ShimStream {
  std::deque<std::function<void()>> queue;
  uint64_t queued = 0;
};

struct ShimEvent {
  uint64_t position = 0;
};

// Tests read these through ctypes.
extern "C" {
int64_t shim_launches = 0, shim_waits = 0, shim_driver_calls = 0;
}

namespace shim {
namespace {

ShimStream& the_stream = *new ShimStream;
thread_local cudaError_t last_error = cudaSuccess;

bool driver_is(std::string_view state) {
  const char* const setting = std::getenv("SHIM_DRIVER");
  return setting && setting == state;
}

cudaError_t run_until(uint64_t position) {
  if (const cudaError_t status = driver_status()) return status;
  ++shim_waits;
  const auto is_behind = [&] { return the_stream.queued - the_stream.queue.size() < position; };
  if (!is_behind()) return cudaSuccess;
  open_device_memory();
  for (; is_behind(); the_stream.queue.pop_front()) the_stream.queue.front()();
  close_device_memory();
  return cudaSuccess;
}

}  // namespace

std::recursive_mutex api_mutex;

void die(const char* problem) {
  std::fprintf(stderr, "CUDA emulation: %s\n", problem);
  std::abort();
}

cudaError_t report(cudaError_t error) { return error ? last_error = error : error; }

cudaError_t driver_status() {
  static const pid_t owner = getpid();
  static const cudaError_t status = driver_is("absent")      ? cudaErrorInsufficientDriver
                                    : driver_is("no-device") ? cudaErrorNoDevice
                                                             : cudaSuccess;
  ++shim_driver_calls;
  return report(getpid() == owner ? status : cudaErrorInitializationError);
}

cudaError_t enqueue(cudaStream_t stream, std::function<void()> work) {
  const std::lock_guard lock(api_mutex);
  if (stream != &the_stream) die("work on another stream would not be ordered with the rest");
  if (const cudaError_t status = driver_status()) return status;
  stream->queue.push_back(std::move(work));
  ++stream->queued;
  return cudaSuccess;
}

// The limits of compute capability 8.0 and later; more than 48 KB of shared memory needs an opt-in.
cudaError_t launch(const cudaLaunchConfig_t& config, size_t argument_bytes,
                   std::function<void()> thread) {
  const dim3 grid = config.gridDim, block = config.blockDim;
  const uint64_t threads = uint64_t{block.x} * block.y * block.z;
  if (!grid.x || !grid.y || !grid.z || grid.x > INT32_MAX || grid.y > 65535 || grid.z > 65535 ||
      !threads || threads > 1024 || block.z > 64)
    return report(cudaErrorInvalidConfiguration);
  if (config.dynamicSmemBytes > 48 << 10 || argument_bytes > 32764)
    return report(cudaErrorInvalidValue);
  if (grid.y * grid.z * block.y * block.z > 1 || block.x % 32)
    die("only grids of whole warps along x are emulated");
  ++shim_launches;
  return enqueue(config.stream, [config, thread = std::move(thread)] { run_grid(config, thread); });
}

}  // namespace shim

using namespace shim;

cudaError_t cudaGetLastError() { return std::exchange(last_error, cudaSuccess); }

const char* cudaGetErrorString(cudaError_t error) {
  if (error == cudaErrorInvalidConfiguration) return "invalid configuration argument";
  return error == cudaErrorInvalidValue ? "invalid argument" : "initialization error";
}

cudaError_t cudaGetDeviceCount(int* count) {
  *count = 1;
  return driver_status();
}

// Few multiprocessors, so that small tests reach the tiles meant for a full chip.
cudaError_t cudaDeviceGetAttribute(int* value, cudaDeviceAttr attribute, int) {
  *value = attribute == cudaDevAttrMultiProcessorCount ? 6 : driver_is("old-gpu") ? 7 : 9;
  return driver_status();
}

cudaError_t cudaGetDeviceProperties(cudaDeviceProp* properties, int) {
  std::strcpy(properties->name, "host emulation");
  return driver_status();
}

cudaError_t cudaStreamCreateWithFlags(cudaStream_t* stream, unsigned) {
  *stream = &the_stream;
  return driver_status();
}

cudaError_t cudaStreamSynchronize(cudaStream_t stream) {
  const std::lock_guard lock(api_mutex);
  return run_until(stream->queued);
}

cudaError_t cudaEventCreateWithFlags(cudaEvent_t* event, unsigned) {
  *event = new ShimEvent;
  return driver_status();
}

cudaError_t cudaEventRecord(cudaEvent_t event, cudaStream_t stream) {
  const std::lock_guard lock(api_mutex);
  event->position = stream->queued;
  return driver_status();
}

cudaError_t cudaEventSynchronize(cudaEvent_t event) {
  const std::lock_guard lock(api_mutex);
  return run_until(event->position);
}
