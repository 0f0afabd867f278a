// Constructors and random fills.
#include "autograd/variable.h"
#include "bindings/api.h"
#include "bindings/nested.h"
#include "core/error.h"
#include "ops/checks.h"
#include "ops/create.h"
#include "ops/random.h"

namespace qg::bindings {
namespace {

using OptionalDType = std::optional<DType>;

Tensor as_leaf(Tensor tensor, bool requires_grad) {
  if (requires_grad) set_requires_grad(tensor, true);
  return tensor;
}

Shape sizes_from(const char* op, const py::args& sizes, const std::optional<Shape>& size) {
  if (size.has_value() == !sizes.empty())
    fail<TypeError>(op, "expected the size once, as integers or as one sequence");
  const Shape shape = size ? *size : shape_from_arguments(op, sizes);
  checked_numel(op, shape);
  return shape;
}

// `name(*size, dtype=, device=, requires_grad=)`, with `generator=` if `initialize` takes one.
template <class... Source>
void bind_constructor(const Api& api, const char* name,
                      void (*initialize)(const Tensor&, Source...), const char* doc) {
  const auto construct = [=](const py::args& sizes, std::optional<Shape> size, OptionalDType dtype,
                             Device device, bool requires_grad, Source... generator) {
    const Tensor out =
        Tensor::empty(sizes_from(name, sizes, size), dtype.value_or(DType::Float32), device);
    if (sizeof...(Source)) require_floating(name, out);
    initialize(out, generator...);
    return as_leaf(out, requires_grad);
  };
  api.function(name, construct, "size"_a = py::none(), "dtype"_a = py::none(),
               "device"_a = py::none(), "requires_grad"_a = false,
               (static_cast<void>(sizeof(Source)), "generator"_a = py::none())..., doc);
}

}  // namespace

void bind_creation(const Api& api) {
  bind_constructor(api, "empty", +[](const Tensor&) {}, "A tensor whose values are not set.");
  bind_constructor(api, "zeros", +[](const Tensor& x) { copy_into(x, 0); }, "A tensor of zeros.");
  bind_constructor(api, "ones", +[](const Tensor& x) { copy_into(x, 1); }, "A tensor of ones.");
  bind_constructor(
      api, "rand", +[](const Tensor& x, GeneratorArgument g) { fill_uniform(x, 0, 1, g); },
      "Uniform random numbers in [0, 1).");
  bind_constructor(
      api, "randn", +[](const Tensor& x, GeneratorArgument g) { fill_normal(x, 0, 1, g); },
      "Standard normal random numbers.");
  api.function(
      "full",
      [](const Shape& size, Scalar value, OptionalDType wanted, Device device, bool requires_grad) {
        const DType dtype = wanted.value_or(value.default_dtype());
        check_fits("full", value, dtype);
        return as_leaf(filled(size, value, dtype, device), requires_grad);
      },
      "size"_a, "fill_value"_a, py::kw_only(), "dtype"_a = py::none(), "device"_a = py::none(),
      "requires_grad"_a = false, "A tensor filled with one value.");
  api.function(
      "tensor",
      [](py::handle data, OptionalDType dtype, std::optional<Device> device, bool requires_grad) {
        const Tensor copy = tensor_from_data(data, dtype);
        return as_leaf(moved(copy, device.value_or(copy.device())), requires_grad);
      },
      "data"_a, py::kw_only(), "dtype"_a = py::none(), "device"_a = py::none(),
      "requires_grad"_a = false, "A copy of numbers, nested sequences, an array or a tensor.");
  api.function("iota", iota, "count"_a, "device"_a);
  api.function("permutation",
               [](int64_t count, GeneratorArgument g) { return randperm(count, g); });
  api.function("fill_integers", [](const Tensor& x, int64_t low, int64_t high,
                                   GeneratorArgument g) { return fill_integers(x, low, high, g); });
  api.method(
      "uniform_",
      [](const Tensor& x, double low, double high, GeneratorArgument g) {
        return fill_uniform(x, low, high, g);
      },
      "self"_a, "a"_a = 0.0, "b"_a = 1.0, py::kw_only(), "generator"_a = py::none());
  api.method(
      "normal_",
      [](const Tensor& x, double mean, double std, GeneratorArgument g) {
        return fill_normal(x, mean, std, g);
      },
      "self"_a, "mean"_a = 0.0, "std"_a = 1.0, py::kw_only(), "generator"_a = py::none());
}

}  // namespace qg::bindings
