// What the rest of the library sees of the GPU. Nothing here starts CUDA until it is called.
// All work goes in order onto one stream, and only `download` and `synchronize` wait for it.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "kernels/args.h"

namespace qg::cuda {

const KernelTable& kernels();

// Why the GPU cannot be used; empty if it can.
std::string obstacle();
std::string device_name();

// Uncached memory; null when there is no more.
void* acquire_memory(size_t bytes);
void release_memory(void* block, size_t bytes);

// `source` may be reused as soon as this returns.
void upload(void* target, const void* source, size_t bytes);

// These two may run without the GIL, once `require_device` has passed.
void require_device();
void download(void* target, const void* source, size_t bytes);
void synchronize();

// Call after either of them. Raises, once, if a check kernel has found a bad value.
void raise_pending_fault();

// Options for matrix products.
struct Settings {
  bool allow_tf32 = false;
  std::function<std::vector<std::string>()> package_folders;  // where NVIDIA's wheels may be
};
inline Settings settings;

}  // namespace qg::cuda
