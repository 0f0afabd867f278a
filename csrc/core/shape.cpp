#include "core/shape.h"

#include "core/error.h"

namespace qg {

void check_dim_count(const char* op, size_t count) {
  if (count > kMaxDims) fail(op, "a tensor has at most ", kMaxDims, " dimensions, got ", count);
}

std::ostream& operator<<(std::ostream& out, const Shape& shape) {
  out << '(';
  for (int i = 0; i < shape.size(); ++i) out << (i ? ", " : "") << shape[i];
  return out << (shape.size() == 1 ? ",)" : ")");
}

int64_t checked_numel(const char* op, const Shape& shape) {
  // Zeros are left out of the bound so that the strides of an empty tensor cannot overflow.
  constexpr int64_t kMaxElements = int64_t{1} << 56;
  int64_t bound = 1;
  for (int64_t size : shape) {
    if (size < 0) fail(op, "negative size ", size, " in shape ", shape);
    if (size && (__builtin_mul_overflow(bound, size, &bound) || bound > kMaxElements))
      fail(op, "shape ", shape, " is too large");
  }
  return shape.product();
}

Shape contiguous_strides(const Shape& shape) {
  Shape strides = shape;
  int64_t stride = 1;
  for (int i = shape.size() - 1; i >= 0; --i) {
    strides[i] = stride;
    stride *= std::max<int64_t>(shape[i], 1);
  }
  return strides;
}

int64_t span(const Shape& shape, const Shape& strides) {
  int64_t last = 0;
  for (int i = 0; i < shape.size(); ++i) {
    if (shape[i] == 0) return 0;
    last += (shape[i] - 1) * strides[i];
  }
  return last + 1;
}

Shape broadcast_shapes(const char* op, const Shape& a, const Shape& b) {
  Shape result = a.size() >= b.size() ? a : b;
  const Shape& shorter = a.size() >= b.size() ? b : a;
  for (int i = 0; i < shorter.size(); ++i) {
    int64_t& size = result[result.size() - shorter.size() + i];
    if (size == 1) size = shorter[i];
    if (shorter[i] != 1 && shorter[i] != size)
      fail(op, "shapes ", a, " and ", b, " cannot be broadcast together");
  }
  return result;
}

int wrap_dim(const char* op, int64_t dim, int ndim) {
  const int count = std::max(ndim, 1);
  if (dim < -count || dim >= count)
    fail<IndexError>(op, "dimension ", dim, " is out of range for a tensor with ", ndim,
                     " dimensions");
  return static_cast<int>(dim < 0 ? dim + count : dim);
}

}  // namespace qg
