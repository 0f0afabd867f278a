#include "cpu/isa/kernels.h"

namespace qg::cpu::QG_ISA {

#define QG_ENTRY(kernel, Args) kernel,
extern const KernelTable kKernels = {QG_KERNELS(QG_ENTRY)};
#undef QG_ENTRY

}  // namespace qg::cpu::QG_ISA
