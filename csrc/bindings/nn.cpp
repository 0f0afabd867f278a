// Products, layers and losses.
#include "bindings/api.h"
#include "core/error.h"
#include "ops/batch_norm.h"
#include "ops/checks.h"
#include "ops/loss.h"
#include "ops/matmul.h"
#include "ops/random.h"

namespace qg::bindings {
namespace {

using namespace formula;

LossReduction reduction_from(const char* op, std::string_view text) {
  if (text == "mean") return LossReduction::Mean;
  if (text == "sum") return LossReduction::Sum;
  if (text == "none") return LossReduction::None;
  fail<ValueError>(op, "reduction must be 'none', 'mean' or 'sum', got '", text, "'");
}

// Data that was never made a tensor is the commonest mistake, so it gets its own message.
Tensor data_from(const char* op, const char* what, py::handle object) {
  if (const Tensor* tensor = tensor_in(object)) return *tensor;
  fail<TypeError>(op, "the ", what, " must be a tensor, got ", type_name(object),
                  "; convert it with quickgrad.tensor()");
}

}  // namespace

void bind_nn(const Api& api) {
  api.function_and_method("matmul", matmul, "input"_a, "other"_a);
  api.method("__matmul__", matmul, py::is_operator());
  api.function(
      "linear",
      [](py::handle x, const Tensor& weight, const OptionalTensor& bias) {
        return linear(data_from("linear", "input", x), weight, bias);
      },
      "input"_a, "weight"_a, "bias"_a = py::none(), "input @ weight.T + bias, in one kernel.");
  for (const FormulaId activation : {id_of<Relu>, id_of<Sigmoid>, id_of<Tanh>})
    api.function(std::string("linear_") + name(activation),
                 [=](py::handle x, const Tensor& weight, const OptionalTensor& bias) {
                   return linear(data_from("linear", "input", x), weight, bias, activation);
                 });
  api.function("dropout", dropout, "input"_a, "p"_a, "train"_a);
  api.function(
      "batch_norm",
      [](const Tensor& x, const OptionalTensor& mean, const OptionalTensor& var,
         const OptionalTensor& weight, const OptionalTensor& bias, bool training, double momentum,
         double eps) { return batch_norm(x, mean, var, weight, bias, training, momentum, eps); });

  for (const FormulaId term :
       {id_of<L1>, id_of<Mse>, id_of<Huber>, id_of<SmoothL1>, id_of<Bce>, id_of<BceWithLogits>})
    api.function(
        name(term),
        [=](py::handle input, py::handle target, std::string_view reduction, double knee) {
          return pointwise_loss({term, knee}, data_from(name(term), "input", input),
                                data_from(name(term), "target", target),
                                reduction_from(name(term), reduction));
        },
        "input"_a, "target"_a, "reduction"_a, "knee"_a = 1.0);
  for (const bool normalized : {false, true}) {
    const char* const op = normalized ? "nll_loss" : "cross_entropy";
    api.function(op, [=](py::handle input, py::handle target, const OptionalTensor& weight,
                         int64_t ignore_index, std::string_view reduction, double smoothing) {
      return cross_entropy(data_from(op, "input", input), data_from(op, "target", target), weight,
                           {reduction_from(op, reduction), ignore_index, smoothing, normalized});
    });
  }
  api.function("check_one_hot", [](const Tensor& labels, int64_t classes) {
    check_labels("one_hot", "class", packed(labels, DType::Int64), classes);
  });
}

}  // namespace qg::bindings
