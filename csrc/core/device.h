// Where a tensor's memory lives. A process uses at most one GPU.
#pragma once

#include <cstdint>
#include <ostream>

namespace qg {

enum class Device : uint8_t { Cpu, Cuda };

inline std::ostream& operator<<(std::ostream& out, Device device) {
  return out << (device == Device::Cpu ? "cpu" : "cuda:0");
}

}  // namespace qg
