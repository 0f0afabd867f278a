// Conversions between Python arguments and the types that ops take.
#pragma once

#include <pybind11/stl.h>

#include <optional>

#include "bindings/tensor_object.h"
#include "core/generator.h"
#include "kernels/map.h"
#include "kernels/reduce.h"

namespace qg::bindings {

// A tensor or None.
struct OptionalTensor : Tensor {};

// A generator, where None means the default one.
using GeneratorArgument = std::reference_wrapper<Generator>;
std::optional<GeneratorArgument> generator_from(py::handle object);

// Python and NumPy numbers, and tensors of one element.
std::optional<Scalar> scalar_from(py::handle object);

// Tensors, numbers and NumPy arrays.
std::optional<Operand> operand_from(py::handle object);

std::optional<DType> dtype_from(py::handle object);
std::optional<Device> device_from(py::handle object);

// An integer, or a sequence of them.
std::optional<Shape> shape_from(py::handle object);

// Sizes given as `f(2, 3)` or as `f((2, 3))`.
Shape shape_from_arguments(const char* op, const py::args& arguments);

// None, and an empty list, mean every dimension.
DimSet dims_from(const char* op, const std::optional<Shape>& dims, const Tensor& x);

py::object to_python(Scalar value);
py::object to_python(DType dtype);
py::object to_python(Device device);

std::string type_name(py::handle object);

template <class T, std::optional<T> (*parse)(py::handle)>
struct ParsingCaster {
  bool load(py::handle source, bool) { return (parsed = parse(source)).has_value(); }
  template <class Value>
  static py::handle cast(const Value& value, py::return_value_policy, py::handle) {
    return to_python(value).release();
  }
  operator T&() { return *parsed; }
  operator T&&() && { return std::move(*parsed); }
  template <class U>
  using cast_op_type = py::detail::movable_cast_op_type<U>;

  std::optional<T> parsed;
};

inline std::optional<Tensor> tensor_from(py::handle object) {
  const Tensor* tensor = tensor_in(object);
  return tensor ? std::optional(*tensor) : std::nullopt;
}

inline std::optional<OptionalTensor> optional_tensor_from(py::handle object) {
  if (object.is_none()) return OptionalTensor{};
  const Tensor* tensor = tensor_in(object);
  return tensor ? std::optional(OptionalTensor{*tensor}) : std::nullopt;
}

}  // namespace qg::bindings

namespace pybind11::detail {

#define QG_CASTER(Type, parse, python_name)                                           \
  template <>                                                                         \
  struct type_caster<Type> : qg::bindings::ParsingCaster<Type, qg::bindings::parse> { \
    static constexpr auto name = const_name(python_name);                             \
  }
QG_CASTER(qg::Tensor, tensor_from, "Tensor");
QG_CASTER(qg::bindings::OptionalTensor, optional_tensor_from, "Tensor | None");
QG_CASTER(qg::Operand, operand_from, "Tensor | float");
QG_CASTER(qg::Scalar, scalar_from, "float");
QG_CASTER(qg::DType, dtype_from, "dtype");
QG_CASTER(qg::Device, device_from, "device | str | None");
QG_CASTER(qg::bindings::GeneratorArgument, generator_from, "Generator | None");
QG_CASTER(qg::Shape, shape_from, "int | Sequence[int]");
#undef QG_CASTER

}  // namespace pybind11::detail
