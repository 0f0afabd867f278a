// Views and concatenation.
#include "bindings/api.h"
#include "core/error.h"
#include "ops/copy.h"
#include "ops/view.h"

namespace qg::bindings {
namespace {

// As the method `x.op(2, 3)`, `x.op((2, 3))` or `x.op(keyword=(2, 3))`.
void bind_variadic(const Api& api, const char* op, const char* keyword,
                   Tensor (*body)(const Tensor&, const Shape&)) {
  api.method(
      op,
      [=](const Tensor& x, const py::args& sizes, const std::optional<Shape>& named) {
        if (named && !sizes.empty()) fail<TypeError>(op, "got ", keyword, " twice");
        return body(x, named ? *named : shape_from_arguments(op, sizes));
      },
      "self"_a, py::arg(keyword) = py::none());
}

void bind_joining(const Api& api, const char* op,
                  Tensor (*body)(std::span<const Tensor>, int64_t)) {
  api.function(
      op,
      [=](py::handle sequence, int64_t dim, std::optional<int64_t> axis) {
        if (!PyList_Check(sequence.ptr()) && !PyTuple_Check(sequence.ptr()))
          fail<TypeError>(op, "expected a list or tuple of tensors, got ", type_name(sequence));
        std::vector<Tensor> tensors;
        for (const py::handle entry : sequence) {
          const Tensor* tensor = tensor_in(entry);
          if (!tensor)
            fail<TypeError>(op, "expected a tensor at entry ", tensors.size(), ", got ",
                            type_name(entry));
          tensors.push_back(*tensor);
        }
        return body(tensors, axis.value_or(dim));
      },
      "tensors"_a, "dim"_a = 0, py::kw_only(), "axis"_a = py::none());
}

}  // namespace

void bind_shapes(const Api& api) {
  bind_variadic(api, "view", "size", view);
  bind_variadic(api, "reshape", "shape", reshape);
  bind_variadic(api, "permute", "dims", permute);
  bind_variadic(api, "expand", "size", expand);
  api.function("reshape", reshape, "input"_a, "shape"_a);
  api.function("permute", permute, "input"_a, "dims"_a);
  api.function_and_method("flatten", flatten, "input"_a, "start_dim"_a = 0, "end_dim"_a = -1);
  api.function_and_method(
      "squeeze",
      [](const Tensor& x, const std::optional<Shape>& dims) {
        return squeeze(x, dims && dims->empty() ? 0 : dims_from("squeeze", dims, x));
      },
      "input"_a, "dim"_a = py::none());
  api.function_and_method("unsqueeze", unsqueeze, "input"_a, "dim"_a);
  api.function_and_method("transpose", transpose, "input"_a, "dim0"_a, "dim1"_a);
  api.function_and_method(
      "t",
      [](const Tensor& x) {
        if (x.ndim() > 2) fail("t", "expected at most 2 dimensions, got shape ", x.shape());
        return transpose(x, 0, -1);
      },
      "input"_a);
  api.function_and_method("select", qg::select, "input"_a, "dim"_a, "index"_a);
  api.function_and_method("narrow", narrow, "input"_a, "dim"_a, "start"_a, "length"_a);
  api.function_and_method(
      "as_strided",
      [](const Tensor& x, const Shape& size, const Shape& stride, std::optional<int64_t> offset) {
        return as_strided(x, {size, stride, offset.value_or(x->offset)});
      },
      "input"_a, "size"_a, "stride"_a, "storage_offset"_a = py::none());
  bind_joining(api, "cat", cat);
  bind_joining(api, "stack", stack);
}

}  // namespace qg::bindings
