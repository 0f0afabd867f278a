// Reductions over one contiguous row, for the softmax family.
#pragma once

#include "cpu/isa/vector_math.h"

namespace qg::cpu::QG_ISA {

// In every lane. A NaN may be missed here; it reaches the result through the exponentials.
template <class T>
QG_INLINE Vec<T> row_max(const T* row, int64_t count) {
  constexpr T kLowest = static_cast<T>(-kInfinity);
  const auto larger = [](Vec<T> a, Vec<T> b) { return a > b ? a : b; };
  Vec<T> largest = splat(kLowest);
  for_spans<T>(0, count, [&](auto at) QG_INLINE_LAMBDA {
    largest = larger(at.padded(at.load(row), kLowest), largest);
  });
  return across_lanes<T>(largest, larger);
}

// The sum of `term(span)`. Blocks are added in double, so that long rows stay accurate.
template <class T, class Term>
QG_INLINE T row_sum(int64_t count, Term term) {
  constexpr int64_t kBlock = 2048;
  double total = 0;
  for (int64_t start = 0; start < count; start += kBlock) {
    Vec<T> sum{};
    for_spans<T>(start, lesser(start + kBlock, count),
                 [&](auto at) QG_INLINE_LAMBDA { sum += at.padded(term(at), 0); });
    total += lane_sum<T>(sum);
  }
  return static_cast<T>(total);
}

template <class T>
QG_INLINE int64_t row_cycles(int64_t count) {
  return 40 + 12 * ceil_div(count, kLanes<T>);
}

}  // namespace qg::cpu::QG_ISA
