// The contiguous inner loop of every elementwise formula.
#pragma once

#include "kernels/args.h"

namespace qg::cpu::QG_ISA {

// Element i is read at data[i & mask]: a mask of 0 repeats one whole vector.
struct LoopInput {
  const void* data;
  int64_t mask;
};

using MapLoop = void (*)(Scalar alpha, Scalar beta, const LoopInput* inputs, void* out,
                         int64_t count);

MapLoop map_loop(FormulaId formula, Part part, DType compute);

}  // namespace qg::cpu::QG_ISA
