#include "cpu/instruction_sets.h"

#include "core/error.h"

namespace qg::cpu {

namespace simd128 {
extern const HostKernels kKernels;
}
#ifdef QG_X86_KERNELS
namespace avx2 {
extern const HostKernels kKernels;
}
namespace avx512 {
extern const HostKernels kKernels;
}
#endif

namespace {

struct InstructionSet {
  const char* name;
  const HostKernels* kernels;
};

std::vector<InstructionSet> supported() {
  std::vector<InstructionSet> sets = {{"simd128", &simd128::kKernels}};
#ifdef QG_X86_KERNELS
  __builtin_cpu_init();
  if (!__builtin_cpu_supports("avx2") || !__builtin_cpu_supports("fma")) return sets;
  sets.push_back({"avx2", &avx2::kKernels});
  if (__builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512bw") &&
      __builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512vl"))
    sets.push_back({"avx512", &avx512::kKernels});
#endif
  return sets;
}

InstructionSet active = supported().back();

}  // namespace

const HostKernels& active_kernels() { return *active.kernels; }

std::vector<std::string> instruction_sets() {
  std::vector<std::string> names;
  for (const InstructionSet& set : supported()) names.push_back(set.name);
  return names;
}

std::string instruction_set() { return active.name; }

void set_instruction_set(const std::string& name) {
  std::string choices;
  for (const InstructionSet& set : supported()) {
    if (name == set.name) {
      active = set;
      return;
    }
    choices += std::string(choices.empty() ? "" : ", ") + set.name;
  }
  fail<ValueError>("set_instruction_set", "this CPU offers ", choices, "; got '", name, "'");
}

}  // namespace qg::cpu
