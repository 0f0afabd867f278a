// Tensors from nested Python sequences.
#pragma once

#include <optional>

#include "bindings/tensor_object.h"

namespace qg::bindings {

// Copies numbers, tensors, arrays, and sequences of them. Python floats give float32 by default.
Tensor tensor_from_data(py::handle data, std::optional<DType> dtype);

}  // namespace qg::bindings
