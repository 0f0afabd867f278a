// What the parts of the emulation share.
#pragma once

#include <cuda_runtime.h>

#include <mutex>

namespace shim {

inline constexpr int kPoison = 0xff;  // NaN as a float, -1 as an index

// Held by every API call.
extern std::recursive_mutex api_mutex;

// Records `error` for cudaGetLastError, and returns it.
cudaError_t report(cudaError_t error);
cudaError_t driver_status();

// Poisoned memory whose end, rounded up to `alignment`, touches an inaccessible page.
class Guarded {
 public:
  Guarded(size_t bytes, size_t alignment);
  Guarded(const Guarded&) = delete;
  ~Guarded();

  char* data() const { return data_; }
  size_t bytes() const { return bytes_; }
  void set_accessible(bool accessible) const;

  // Catches writes just before the start, or between the end and the page.
  void check_margins() const;

 private:
  char *pages_, *data_;
  size_t bytes_, page_bytes_;
};

// Brackets the work that the stream runs.
void open_device_memory();
void close_device_memory();

void run_grid(const cudaLaunchConfig_t& config, const std::function<void()>& thread);

}  // namespace shim
