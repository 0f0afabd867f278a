// Subscripts, and ops that take index tensors.
#include "bindings/api.h"
#include "bindings/nested.h"
#include "bindings/numpy.h"
#include "core/error.h"
#include "ops/index.h"

namespace qg::bindings {
namespace {

Subscript subscript_from(py::handle object) {
  if (const Tensor* tensor = tensor_in(object)) return *tensor;
  if (PySlice_Check(object.ptr())) {
    Py_ssize_t start, stop, step;
    if (PySlice_Unpack(object.ptr(), &start, &stop, &step) < 0) throw py::error_already_set();
    return Slice{start, stop, step};
  }
  if (object.is_none()) return NewAxis{};
  if (object.ptr() == Py_Ellipsis) return Ellipsis{};
  const std::optional<Scalar> number = scalar_from(object);
  if (number && number->dtype() == DType::Int64) return number->as<int64_t>();
  if (number && number->dtype() == DType::Bool)
    return filled({}, *number, DType::Bool, Device::Cpu);
  if (number || !PySequence_Check(object.ptr()) || PyUnicode_Check(object.ptr()))
    fail<IndexError>(
        "index",
        "only integers, slices, None, ..., and integer or bool tensors are valid indices, got ",
        type_name(object));
  const bool is_uint64 =
      is_array(object) && py::object(object.attr("dtype")).equal(py::str("uint64"));
  const bool holds_positions = is_uint64 || py::len(object) == 0;
  return tensor_from_data(object, holds_positions ? std::optional(DType::Int64) : std::nullopt);
}

// PyTorch reads such a list as a tuple, and NumPy as an array.
bool is_ambiguous(py::handle key) {
  if (!PyList_Check(key.ptr()) || PyList_GET_SIZE(key.ptr()) >= 32) return false;
  for (const py::handle entry : key)
    if (PySequence_Check(entry.ptr())) return true;
  return false;
}

template <class Body>
auto with_subscripts(py::handle key, Body body) {
  if (!PyTuple_Check(key.ptr())) {
    if (is_ambiguous(key))
      fail<IndexError>("index",
                       "a list of sequences could mean one index for each dimension or one index "
                       "tensor; write x[tuple(indices)] or x[quickgrad.tensor(indices)]");
    const Subscript only = subscript_from(key);
    return body({&only, 1});
  }
  std::vector<Subscript> subscripts;
  subscripts.reserve(py::len(key));
  for (const py::handle entry : py::reinterpret_borrow<py::tuple>(key))
    subscripts.push_back(subscript_from(entry));
  return body(subscripts);
}

}  // namespace

void bind_indexing(const Api& api) {
  api.method("__getitem__", [](const Tensor& x, py::handle key) {
    return with_subscripts(
        key, [&](std::span<const Subscript> subscripts) { return get_item(x, subscripts); });
  });
  api.method("__setitem__", [](const Tensor& x, py::handle key, py::handle object) {
    const std::optional<Operand> value = operand_from(object);
    if (!value) fail<TypeError>("index_put", "cannot assign a ", type_name(object), " to a tensor");
    with_subscripts(
        key, [&](std::span<const Subscript> subscripts) { set_item(x, subscripts, *value); });
  });
  api.function_and_method("index_select", index_select, "input"_a, "dim"_a, "index"_a);
  api.function_and_method("gather", gather, "input"_a, "dim"_a, "index"_a);
  api.function("nonzero_coordinates", nonzero);
}

}  // namespace qg::bindings
