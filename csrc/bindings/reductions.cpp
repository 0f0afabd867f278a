// Reductions and softmax.
#include "bindings/api.h"
#include "core/error.h"
#include "ops/copy.h"
#include "ops/reduction.h"

namespace qg::bindings {
namespace {

using Dims = std::optional<Shape>;
using Reduce = Tensor (*)(const Tensor&, DimSet, bool);

// As in PyTorch, NumPy's `axis` and `keepdims` are accepted too.
template <class... OptionalDType>
void bind_reduction(const Api& api, const char* op, Reduce reduce) {
  const auto body = [=](const Tensor& x, const Dims& dim, bool keepdim, const Dims& axis,
                        bool keepdims, OptionalDType... dtype) {
    if (dim && axis) fail<TypeError>(op, "got both dim and axis");
    Tensor input = x;
    ((input = to_dtype(x, dtype.value_or(x.dtype()))), ...);
    Tensor out = reduce(input, dims_from(op, dim ? dim : axis, x), keepdim || keepdims);
    ((out = to_dtype(out, dtype.value_or(out.dtype()))), ...);
    return out;
  };
  api.function_and_method(op, body, "input"_a, "dim"_a = py::none(), "keepdim"_a = false,
                          py::kw_only(), "axis"_a = py::none(), "keepdims"_a = false,
                          (static_cast<void>(sizeof(OptionalDType)), "dtype"_a = py::none())...);
}

}  // namespace

void bind_reductions(const Api& api) {
  bind_reduction<std::optional<DType>>(api, "sum", sum);
  bind_reduction<std::optional<DType>>(api, "mean", mean);
  bind_reduction<std::optional<DType>>(api, "prod", prod);
  const std::pair<const char*, Reduce> others[] = {{"amax", amax},     {"amin", amin},
                                                   {"argmax", argmax}, {"argmin", argmin},
                                                   {"any", any},       {"all", all}};
  for (const auto& [op, reduce] : others) bind_reduction<>(api, op, reduce);
  for (const bool logarithm : {false, true})
    api.function_and_method(
        logarithm ? "log_softmax" : "softmax",
        [=](const Tensor& x, int64_t dim, std::optional<DType> dtype) {
          return softmax(to_dtype(x, dtype.value_or(x.dtype())), dim, logarithm);
        },
        "input"_a, "dim"_a, "dtype"_a = py::none());
}

}  // namespace qg::bindings
