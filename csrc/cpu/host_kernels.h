// What each build of cpu/isa provides.
#pragma once

#include "kernels/args.h"

namespace qg::cpu {

struct HostKernels : KernelTable {
  // For memory shared with NumPy, which is only ever on the host.
  uint32_t (*checksum)(const void* data, int64_t bytes);
};

}  // namespace qg::cpu
