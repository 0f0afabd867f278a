// Uncached, cache-line-aligned memory from the operating system.
#pragma once

#include <cstddef>

namespace qg {

// Returns null when the system refuses.
void* acquire_host_memory(size_t bytes);
void release_host_memory(void* block, size_t bytes);

}  // namespace qg
