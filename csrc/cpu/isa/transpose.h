// Transposition of a block through registers.
#pragma once

#include "cpu/isa/simd.h"

namespace qg::cpu::QG_ISA {

// target[j * target_stride + i] = source[i * source_stride + j] for i < rows and j < columns.
template <class T>
void transpose(const T* source, int64_t source_stride, int64_t rows, int64_t columns, T* target,
               int64_t target_stride) {
  constexpr int lanes = kLanes<T>;
  for_spans<T>(0, rows, [&](auto down) QG_INLINE_LAMBDA {
    for_spans<T>(0, columns, [&](auto across) QG_INLINE_LAMBDA {
      Vec<T> square[lanes];
      const T* from = source + down.start * source_stride;
      QG_UNROLL
      for (int i = 0; i < lanes; ++i, from += source_stride)
        square[i] = i < down.count ? across.load(from) : Vec<T>{};
      transpose_square<T>(square);
      T* to = target + across.start * target_stride;
      QG_UNROLL
      for (int j = 0; j < lanes; ++j, to += target_stride)
        if (j < across.count) down.store(to, square[j]);
    });
  });
}

}  // namespace qg::cpu::QG_ISA
