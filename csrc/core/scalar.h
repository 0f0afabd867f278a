// A Python number: exact whether it is a 64-bit integer or a double.
#pragma once

#include "core/dtype.h"

namespace qg {

class Scalar {
 public:
  constexpr Scalar() : Scalar(0) {}
  constexpr Scalar(bool value) : dtype_(DType::Bool), integer_(value) {}
  constexpr Scalar(int value) : dtype_(DType::Int64), integer_(value) {}
  constexpr Scalar(int64_t value) : dtype_(DType::Int64), integer_(value) {}
  constexpr Scalar(double value) : dtype_(DType::Float64), real_(value) {}

  constexpr DType dtype() const { return dtype_; }

  // The dtype of a tensor made from this number.
  constexpr DType default_dtype() const { return is_floating(dtype_) ? DType::Float32 : dtype_; }

  template <class T>
  [[gnu::always_inline]] constexpr T as() const {
    return dtype_ == DType::Float64 ? static_cast<T>(real_) : static_cast<T>(integer_);
  }

 private:
  DType dtype_;
  union {
    int64_t integer_;
    double real_;
  };
};

}  // namespace qg
