// Chooses among the builds of cpu/isa at run time.
#pragma once

#include <string>
#include <vector>

#include "cpu/host_kernels.h"

namespace qg::cpu {

const HostKernels& active_kernels();

// The names that this CPU supports, fastest last.
std::vector<std::string> instruction_sets();
std::string instruction_set();
void set_instruction_set(const std::string& name);

}  // namespace qg::cpu
