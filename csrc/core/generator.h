// A counter-based random stream: every launch gets a fresh key, and each element's value depends
// only on that key and its position, whatever the device, vector width or thread count.
#pragma once

#include <cstdint>

namespace qg {

struct RandomKey {
  uint32_t low, high;
};

struct Generator {
  uint64_t seed = 0;
  uint64_t draws = 0;
};

// Seeded from the system until the user seeds it.
Generator& default_generator();

uint64_t nondeterministic_seed();

}  // namespace qg
