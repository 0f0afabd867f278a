// Exchange with NumPy, which is imported only once an array turns up.
#pragma once

#include <optional>

#include "bindings/tensor_object.h"

namespace qg::bindings {

bool is_array(py::handle object);

// The Python number in a NumPy scalar or 0-d array; null for anything else.
py::object python_number_in(py::handle object);

// Copies an array of any layout or byte order, or anything with `__array__`.
Tensor copy_of_array(py::handle object, std::optional<DType> dtype);

}  // namespace qg::bindings
