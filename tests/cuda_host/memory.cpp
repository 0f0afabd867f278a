// Device memory, pinned memory and copies.
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <deque>
#include <map>

#include "shim.h"

namespace shim {
namespace {

const size_t kPage = sysconf(_SC_PAGESIZE);

// CUDA promises 256. Less lets small overruns reach the guard page, and the kernels need no more.
constexpr size_t kAlignment = 16;

auto& device_blocks = *new std::map<const char*, Guarded>;
auto& pinned_blocks = *new std::map<const char*, Guarded>;
size_t device_bytes = 0;

bool holds(const std::map<const char*, Guarded>& blocks, const void* address, size_t bytes) {
  const char* const first = static_cast<const char*>(address);
  const auto after = blocks.upper_bound(first);
  return after != blocks.begin() &&
         first + bytes <= std::prev(after)->first + std::prev(after)->second.bytes();
}

Guarded& add_block(std::map<const char*, Guarded>& blocks, size_t bytes) {
  std::map<const char*, Guarded> fresh;
  fresh.try_emplace(nullptr, bytes, kAlignment);
  auto node = fresh.extract(nullptr);
  node.key() = node.mapped().data();
  return blocks.insert(std::move(node)).position->second;
}

}  // namespace

Guarded::Guarded(size_t bytes, size_t alignment)
    : bytes_(bytes), page_bytes_((bytes + alignment) / kPage * kPage + kPage) {
  void* const mapped =
      mmap(nullptr, page_bytes_ + 2 * kPage, PROT_NONE, MAP_PRIVATE | MAP_ANON, -1, 0);
  if (mapped == MAP_FAILED) die("the host is out of memory");
  pages_ = static_cast<char*>(mapped) + kPage;
  data_ = pages_ + (page_bytes_ - bytes) / alignment * alignment;
  set_accessible(true);
  std::memset(pages_, kPoison, page_bytes_);
}

// The addresses stay out of use for a while, so that a stale pointer faults.
Guarded::~Guarded() {
  static auto& quarantine = *new std::deque<std::pair<char*, size_t>>;
  mmap(pages_, page_bytes_, PROT_NONE, MAP_PRIVATE | MAP_ANON | MAP_FIXED, -1, 0);
  quarantine.emplace_back(pages_ - kPage, page_bytes_ + 2 * kPage);
  for (; quarantine.size() > 256; quarantine.pop_front())
    munmap(quarantine.front().first, quarantine.front().second);
}

void Guarded::set_accessible(bool accessible) const {
  if (mprotect(pages_, page_bytes_, accessible ? PROT_READ | PROT_WRITE : PROT_NONE))
    die("mprotect failed");
}

void Guarded::check_margins() const {
  const auto is_poison = [](char byte) { return byte == static_cast<char>(kPoison); };
  if (!std::all_of(std::max(pages_, data_ - 256), data_, is_poison) ||
      !std::all_of(data_ + bytes_, pages_ + page_bytes_, is_poison))
    die("a kernel wrote out of bounds");
}

void open_device_memory() {
  for (const auto& [address, block] : device_blocks) block.set_accessible(true);
}

void close_device_memory() {
  for (const auto& [address, block] : device_blocks) {
    block.check_margins();
    block.set_accessible(false);
  }
}

}  // namespace shim

using namespace shim;

cudaError_t cudaMalloc(void** block, size_t bytes) {
  const std::lock_guard lock(api_mutex);
  if (const cudaError_t status = driver_status()) return status;
  const char* const megabytes = std::getenv("SHIM_MEMORY_MB");
  if (bytes + device_bytes > (megabytes ? std::strtoull(megabytes, nullptr, 10) : 4096) << 20)
    return report(cudaErrorMemoryAllocation);
  const Guarded& fresh = add_block(device_blocks, bytes);
  fresh.set_accessible(false);
  device_bytes += bytes;
  *block = fresh.data();
  return cudaSuccess;
}

// Waits for nothing, so that freeing a block that queued work still uses is a fault.
cudaError_t cudaFree(void* block) {
  const std::lock_guard lock(api_mutex);
  if (const cudaError_t status = driver_status()) return status;
  const auto found = device_blocks.find(static_cast<char*>(block));
  if (found == device_blocks.end()) return report(cudaErrorInvalidValue);
  device_bytes -= found->second.bytes();
  device_blocks.erase(found);
  return cudaSuccess;
}

cudaError_t cudaHostAlloc(void** block, size_t bytes, unsigned) {
  const std::lock_guard lock(api_mutex);
  *block = add_block(pinned_blocks, bytes).data();
  return driver_status();
}

cudaError_t cudaHostGetDevicePointer(void** device, void* host, unsigned flags) {
  const std::lock_guard lock(api_mutex);
  *device = host;
  return report(flags == 0 && holds(pinned_blocks, host, 1) ? cudaSuccess : cudaErrorInvalidValue);
}

cudaError_t cudaMemsetAsync(void* block, int value, size_t bytes, cudaStream_t stream) {
  const std::lock_guard lock(api_mutex);
  if (!holds(device_blocks, block, bytes)) return report(cudaErrorInvalidValue);
  return enqueue(stream, [=] { std::memset(block, value, bytes); });
}

// Pinned memory is read or written only when the copy's turn comes. Other host memory makes the
// call wait, as it may on a GPU.
cudaError_t cudaMemcpyAsync(void* to, const void* from, size_t bytes, cudaMemcpyKind kind,
                            cudaStream_t stream) {
  const std::lock_guard lock(api_mutex);
  const bool uploads = kind == cudaMemcpyHostToDevice;
  if (!holds(device_blocks, uploads ? to : from, bytes)) return report(cudaErrorInvalidValue);
  if (const cudaError_t status = enqueue(stream, [=] { std::memcpy(to, from, bytes); }))
    return status;
  return holds(pinned_blocks, uploads ? from : to, bytes) ? cudaSuccess
                                                          : cudaStreamSynchronize(stream);
}
