#include "core/generator.h"

#include <random>

namespace qg {

uint64_t nondeterministic_seed() {
  std::random_device source;
  return (uint64_t{source()} << 32) | source();
}

Generator& default_generator() {
  static Generator generator{nondeterministic_seed()};
  return generator;
}

}  // namespace qg
