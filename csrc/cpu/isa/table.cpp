#include "cpu/host_kernels.h"
#include "cpu/isa/kernels.h"

namespace qg::cpu::QG_ISA {

#define QG_ENTRY(kernel, Args) kernel,
extern const HostKernels kKernels = {{QG_KERNELS(QG_ENTRY)}, checksum};
#undef QG_ENTRY

}  // namespace qg::cpu::QG_ISA
