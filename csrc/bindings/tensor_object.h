// The Python object of a tensor. It is a plain CPython type with pybind11 functions as methods:
// that keeps a tensor's identity and makes one without pybind11's instance registry, whose hashing
// would cost as much as a small op.
#pragma once

#include <pybind11/pybind11.h>

#include "core/tensor.h"

namespace qg::bindings {

namespace py = pybind11;

// Creates _C.TensorBase.
py::object make_tensor_type();

// The Python subclasses that results are made as.
void set_result_types(py::type tensor_type, py::type size_type);

// Null if `object` is not a tensor.
const Tensor* tensor_in(py::handle object);

// None for an undefined tensor.
py::object to_python(const Tensor& tensor);

// `tensor` must not have a Python object yet.
py::object to_python_as(py::handle type, const Tensor& tensor);

py::tuple to_tuple(const Shape& values);
py::object to_size(const Shape& shape);

}  // namespace qg::bindings
