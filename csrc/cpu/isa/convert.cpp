#include "cpu/isa/convert.h"

#include "cpu/isa/transpose.h"
#include "kernels/elements.h"

namespace qg::cpu::QG_ISA {
namespace {

template <class From, class To>
void convert_rows(const Block from, const Block to, int64_t rows, int64_t columns) {
  for (int64_t i = 0; i < rows; ++i) {
    const From* __restrict source = static_cast<const From*>(from.data) + i * from.row_stride;
    To* __restrict target = static_cast<To*>(to.data) + i * to.row_stride;
    if (to.column_stride != 1 || from.column_stride > 1) {
      for (int64_t j = 0; j < columns; ++j)
        target[j * to.column_stride] = converted<To>(source[j * from.column_stride]);
    } else if constexpr (std::is_same_v<From, To>) {
      for_spans<To>(0, columns, [&](auto at) QG_INLINE_LAMBDA {
        at.store(target, from.column_stride ? at.load(source) : splat(*source));
      });
    } else if (from.column_stride) {
      for (int64_t j = 0; j < columns; ++j) target[j] = converted<To>(source[j]);
    } else {
      for (int64_t j = 0; j < columns; ++j) target[j] = converted<To>(*source);
    }
  }
}

template <class T>
void copy_block(const Block& from, const Block& to, int64_t rows, int64_t columns) {
  if constexpr (sizeof(T) >= 4) {
    if (rows >= 4 && from.row_stride == 1 && from.column_stride > 1 && to.column_stride == 1)
      return transpose(static_cast<const T*>(from.data), from.column_stride, columns, rows,
                       static_cast<T*>(to.data), to.row_stride);
  }
  convert_rows<T, T>(from, to, rows, columns);
}

}  // namespace

void convert(const Block& from, const Block& to, int64_t rows, int64_t columns) {
  if (from.dtype == to.dtype)
    return with_sized_type(to.dtype, [&]<class T>() { copy_block<T>(from, to, rows, columns); });
  with_number_type(from.dtype, [&]<class From>() {
    with_type(to.dtype, [&]<class To>() { convert_rows<From, To>(from, to, rows, columns); });
  });
}

}  // namespace qg::cpu::QG_ISA
