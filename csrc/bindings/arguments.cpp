#include "bindings/arguments.h"

#include "bindings/numpy.h"
#include "core/error.h"
#include "ops/create.h"

namespace qg::bindings {
namespace {

int64_t integer_from(py::handle object) {
  int overflow;
  const int64_t value = PyLong_AsLongLongAndOverflow(object.ptr(), &overflow);
  if (overflow) fail("int64", "the integer ", std::string(py::str(object)), " overflows 64 bits");
  if (value == -1 && PyErr_Occurred()) throw py::error_already_set();
  return value;
}

std::optional<int64_t> size_from(py::handle object) {
  if (PyLong_Check(object.ptr())) return integer_from(object);
  const std::optional<Scalar> number = scalar_from(object);
  if (!number || is_floating(number->dtype())) return std::nullopt;
  return number->as<int64_t>();
}

}  // namespace

std::string type_name(py::handle object) { return Py_TYPE(object.ptr())->tp_name; }

std::optional<Scalar> scalar_from(py::handle object) {
  if (PyFloat_Check(object.ptr())) return PyFloat_AS_DOUBLE(object.ptr());
  if (PyBool_Check(object.ptr())) return object.ptr() == Py_True;
  if (PyLong_Check(object.ptr())) return integer_from(object);
  if (const Tensor* tensor = tensor_in(object))
    return tensor->numel() == 1 ? std::optional(item(*tensor)) : std::nullopt;
  const py::object number = python_number_in(object);
  return number ? scalar_from(number) : std::nullopt;
}

std::optional<Operand> operand_from(py::handle object) {
  if (const Tensor* tensor = tensor_in(object)) return *tensor;
  if (const std::optional<Scalar> number = scalar_from(object)) return *number;
  if (is_array(object)) return copy_of_array(object, std::nullopt);
  return std::nullopt;
}

std::optional<Shape> shape_from(py::handle object) {
  if (!PyTuple_Check(object.ptr()) && !PyList_Check(object.ptr()) && !PyRange_Check(object.ptr())) {
    const std::optional<int64_t> size = size_from(object);
    return size ? std::optional(Shape{*size}) : std::nullopt;
  }
  Shape shape;
  for (const py::handle entry : object) {
    const std::optional<int64_t> size = size_from(entry);
    if (!size) return std::nullopt;
    shape.push_back(*size);
  }
  return shape;
}

Shape shape_from_arguments(const char* op, const py::args& arguments) {
  const py::handle sizes =
      arguments.size() == 1 ? PyTuple_GET_ITEM(arguments.ptr(), 0) : arguments.ptr();
  if (PyTuple_Check(sizes.ptr()) || PyList_Check(sizes.ptr())) check_dim_count(op, py::len(sizes));
  const std::optional<Shape> shape = shape_from(sizes);
  if (!shape) fail<TypeError>(op, "expected integers, got ", std::string(py::repr(arguments)));
  return *shape;
}

DimSet dims_from(const char* op, const std::optional<Shape>& dims, const Tensor& x) {
  if (!dims || dims->empty()) return kAllDims;
  DimSet result = 0;
  for (const int64_t entry : *dims) {
    const int dim = wrap_dim(op, entry, x.ndim());
    if (contains(result, dim)) fail(op, "dimension ", dim, " is repeated in ", *dims);
    result |= 1u << dim;
  }
  return result;
}

py::object to_python(Scalar value) {
  if (value.dtype() == DType::Bool) return py::bool_(value.as<bool>());
  if (value.dtype() == DType::Int64) return py::int_(value.as<int64_t>());
  return py::float_(value.as<double>());
}

}  // namespace qg::bindings
