// Copies between strided blocks, converting the dtype on the way.
#pragma once

#include "core/dtype.h"

namespace qg::cpu::QG_ISA {

struct Block {
  void* data;
  DType dtype;
  int64_t row_stride, column_stride;
};

void convert(const Block& from, const Block& to, int64_t rows, int64_t columns);

}  // namespace qg::cpu::QG_ISA
