// Elementwise launches on tensors, without history. Ops and the autograd engine build on these.
#pragma once

#include <optional>
#include <span>

#include "core/tensor.h"
#include "kernels/args.h"

namespace qg {

// A tensor, or a number that behaves like one.
struct Operand {
  Operand() = default;
  Operand(Tensor tensor) : tensor(std::move(tensor)) {}
  template <std::convertible_to<Scalar> Number>
  Operand(Number number) : number(number) {}

  DType dtype() const { return tensor ? tensor.dtype() : number.default_dtype(); }
  Shape shape() const { return tensor ? tensor.shape() : Shape(); }

  Tensor tensor;
  Scalar number;
};

struct Mapping {
  FormulaId formula;
  DType compute;
  Scalar alpha = 1, beta = 0;
  Part part = Part::Value;
  // By default, writes to weights are skipped unless they only fill in a number.
  std::optional<OnFault> on_fault = {};
};

// The inputs must be on the device of `out`, and broadcast to it. They may overlap it in any way.
void map_into(const Tensor& out, const Mapping& mapping, std::span<const Operand> inputs);

template <class... Inputs>
void map_into(const Tensor& out, const Mapping& mapping, const Inputs&... inputs) {
  const Operand operands[] = {inputs...};
  map_into(out, mapping, std::span<const Operand>(operands));
}

// `source` may be on either device.
void copy_into(const Tensor& out, const Operand& source);

// Always a new contiguous tensor.
Tensor copy_of(const Tensor& source, DType dtype);
Tensor copy_of(const Tensor& source);

// `source` itself if it is already contiguous with that dtype, or undefined.
Tensor packed(const Tensor& source, DType dtype);
Tensor packed(const Tensor& source);

// `source` itself if it is already there.
Tensor moved(Tensor source, Device device);

Tensor filled(const Shape& shape, Scalar value, DType dtype, Device device);
Tensor zeros_shaped(const Shape& shape, const Tensor& like);

}  // namespace qg
