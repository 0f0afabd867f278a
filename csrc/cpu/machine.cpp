#include "cpu/machine.h"

#include <sched.h>
#include <unistd.h>

#include <algorithm>
#include <climits>
#include <cstdlib>
#include <fstream>
#include <set>
#include <thread>

namespace qg::cpu {
namespace {

std::string first_line(const std::string& path) {
  std::string line;
  std::getline(std::ifstream(path), line);
  return line;
}

// Hyperthreads of one core share its vector units, so they count once.
int allowed_cores([[maybe_unused]] const std::string& root) {
#ifdef __linux__
  cpu_set_t allowed;
  if (sched_getaffinity(0, sizeof allowed, &allowed) == 0) {
    std::set<std::string> cores;
    for (int cpu = 0; cpu < CPU_SETSIZE; ++cpu) {
      if (!CPU_ISSET(cpu, &allowed)) continue;
      const std::string folder = root + "/sys/devices/system/cpu/cpu" + std::to_string(cpu);
      const std::string siblings = first_line(folder + "/topology/thread_siblings_list");
      cores.insert(siblings.empty() ? folder : siblings);
    }
    return static_cast<int>(cores.size());
  }
#endif
  return static_cast<int>(std::thread::hardware_concurrency());
}

// Version 2 keeps "QUOTA PERIOD" in one file and version 1 in two; "max" and -1 mean no limit.
long quota_of(const std::string& group) {
  std::string text = first_line(group + "/cpu.max");
  if (text.empty())
    text = first_line(group + "/cpu.cfs_quota_us") + " " + first_line(group + "/cpu.cfs_period_us");
  char* rest;
  const long quota = std::strtol(text.c_str(), &rest, 10);
  const long period = std::strtol(rest, nullptr, 10);
  return quota > 0 && period > 0 ? quota / period : LONG_MAX;
}

// The tightest quota on this process's groups and their ancestors, in whole cores.
long quota_cores(const std::string& root) {
  long cores = LONG_MAX;
  std::ifstream groups(root + "/proc/self/cgroup");
  for (std::string line; std::getline(groups, line);) {
    const size_t first = line.find(':') + 1, second = line.find(':', first);
    if (second == std::string::npos) continue;
    const std::string controllers = line.substr(first, second - first);
    const bool unified = controllers.empty();
    if (!unified && ("," + controllers + ",").find(",cpu,") == std::string::npos) continue;
    const std::string mount = root + (unified ? "/sys/fs/cgroup" : "/sys/fs/cgroup/cpu");
    for (std::string path = line.substr(second + 1);; path.erase(path.rfind('/'))) {
      cores = std::min(cores, quota_of(mount + path));
      if (path.find('/') == std::string::npos) break;
    }
  }
  return cores;
}

}  // namespace

int available_cores(const std::string& root) {
  return static_cast<int>(std::max(1L, std::min<long>(allowed_cores(root), quota_cores(root))));
}

int64_t level2_cache_bytes() {
#ifdef _SC_LEVEL2_CACHE_SIZE
  static const int64_t reported = sysconf(_SC_LEVEL2_CACHE_SIZE);
  if (reported > 0) return std::clamp<int64_t>(reported, 256 << 10, 2 << 20);
#endif
  return 512 << 10;
}

}  // namespace qg::cpu
