// Where a tensor's memory lives.
#pragma once

#include <cstdint>

namespace qg {

enum class Device : uint8_t { Cpu };

}  // namespace qg
