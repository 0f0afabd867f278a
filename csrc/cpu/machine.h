// What this process may use of the machine.
#pragma once

#include <cstdint>
#include <string>

namespace qg::cpu {

// Physical cores within the CPU affinity mask, capped by any cgroup quota.
// `root` prefixes the /proc and /sys paths.
int available_cores(const std::string& root = "");

int64_t level2_cache_bytes();

}  // namespace qg::cpu
