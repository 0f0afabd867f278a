// This instruction set's entry points.
#pragma once

#include "kernels/args.h"

namespace qg::cpu::QG_ISA {

#define QG_DECLARE(kernel, Args) void kernel(const Args& args);
QG_KERNELS(QG_DECLARE)
#undef QG_DECLARE

uint32_t checksum(const void* data, int64_t bytes);

}  // namespace qg::cpu::QG_ISA
