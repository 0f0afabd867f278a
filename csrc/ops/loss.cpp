#include "ops/loss.h"

#include "core/error.h"
#include "kernels/launch.h"
#include "ops/checks.h"
#include "ops/copy.h"
#include "ops/reduction.h"
#include "ops/view.h"

namespace qg {
namespace {

using namespace formula;

// Broadcasting (n, 1) against (n,) compares every pair, and trains a wrong model without a sign.
// Shapes may differ only where that cannot happen.
Shape pointwise_shape(const char* op, const Tensor& input, const Tensor& target) {
  if (input.shape() == target.shape()) return input.shape();
  const auto without_leading_ones = [](Shape shape) {
    while (!shape.empty() && shape[0] == 1) shape.erase(0);
    return shape;
  };
  if (target.ndim() > 0 &&
      without_leading_ones(input.shape()) != without_leading_ones(target.shape()))
    fail(op, "the input has shape ", input.shape(), " but the target has shape ", target.shape(),
         "; make them equal, for example with target.view_as(input) or input.squeeze(-1)");
  return broadcast_shapes(op, input.shape(), target.shape());
}

const char* op_name(const CrossEntropyOptions& options) {
  return options.normalized ? "nll_loss" : "cross_entropy";
}

CrossEntropyInputs kernel_inputs(const Tensor& scores, const Tensor& target, const Tensor& weight,
                                 const Tensor& statistics, const CrossEntropyOptions& options) {
  const bool soft = is_floating(target.dtype());
  return {scores.dtype(),
          options.reduction,
          options.normalized,
          scores.size(0),
          scores.size(1),
          scores.data(),
          soft ? nullptr : target.data<int64_t>(),
          soft ? target.data() : nullptr,
          weight.data(),
          options.ignore_index,
          options.smoothing,
          statistics.data()};
}

// Soft targets that are themselves learned: each pays for its class's log-probability.
Tensor target_gradient(const Tensor& grad, const Tensor& scores, const Tensor& weight,
                       const CrossEntropyOptions& options) {
  const double rows =
      options.reduction == LossReduction::Mean ? static_cast<double>(scores.size(0)) : 1;
  const Tensor scale = apply<Mul>(reshape(grad, {-1, 1}), (options.smoothing - 1) / rows);
  const Tensor result = apply<Mul>(softmax(scores, 1, true), scale);
  return weight ? apply<Mul>(result, weight) : result;
}

// Of scores[rows, classes].
Tensor rows_cross_entropy(const Tensor& input, const Tensor& target_argument,
                          const Tensor& weight_argument, const CrossEntropyOptions& options) {
  const char* const op = op_name(options);
  const bool soft = is_floating(target_argument.dtype());
  const Tensor scores = packed(input), weight = packed(weight_argument);
  const Tensor target = packed(target_argument, soft ? input.dtype() : DType::Int64);
  if (!soft) check_labels(op, "target", target, input.size(1), options.ignore_index);
  const int64_t rows = input.size(0);
  const Tensor statistics = input.new_empty({2 * rows + 1}), losses = input.new_empty({rows});
  Tensor out = options.reduction == LossReduction::None ? losses : input.new_empty({});
  launch(input.device(),
         CrossEntropyArgs{kernel_inputs(scores, target, weight, statistics, options), losses.data(),
                          out.data()});
  if (!tracks(input, target_argument)) return out;
  record(op, out, {input, target_argument}, [options](const Backward& pass) {
    const Tensor scores = pass.saved(0), target = pass.saved(1), weight = pass.saved(2),
                 statistics = pass.saved(3);
    const Tensor grad = packed(pass.grad);
    if (pass.wants(1)) pass.results[1] = target_gradient(grad, scores, weight, options);
    if (!pass.wants(0)) return;
    pass.results[0] = scores.new_empty(scores.shape());
    launch(scores.device(),
           CrossEntropyGradArgs{kernel_inputs(scores, target, weight, statistics, options),
                                grad.data(), pass.results[0].data()});
  }).save({scores, target, weight, statistics});
  return out;
}

Tensor classes_last(const Tensor& x, int64_t rows) {
  Shape order = {0};
  for (int d = 2; d < x.ndim(); ++d) order.push_back(d);
  order.push_back(1);
  return x.ndim() == 1 ? unsqueeze(x, 0) : reshape(permute(x, order), {rows, x.size(1)});
}

}  // namespace

Tensor pointwise_loss(const Function& term, const Tensor& input, const Tensor& target,
                      LossReduction reduction) {
  const char* const op = name(term.formula);
  if (mixes_devices(op, input, target))
    return pointwise_loss(term, on_gpu(input).tensor, on_gpu(target).tensor, reduction);
  const Shape shape = pointwise_shape(op, input, target);
  const DType dtype = result_type(input, target);
  if (!is_floating(dtype)) require_floating(op, input);
  if (term.formula == id_of<Bce>) check_probabilities(op, "the input", packed(input, dtype));
  if (term.formula == id_of<Bce> || term.formula == id_of<BceWithLogits>)
    check_probabilities(op, "the target", packed(target, dtype));
  Tensor out = input.new_empty(shape, dtype);
  map_into(out, {term.formula, dtype, term.alpha}, input, target);
  const double divisor = reduction == LossReduction::Mean ? static_cast<double>(out.numel()) : 1;
  if (reduction != LossReduction::None)
    out = reduced(out, Reduction::Sum, kAllDims, false, divisor);
  if (tracks(input, target)) record_function(term, dtype, out, input, target, divisor);
  return out;
}

Tensor cross_entropy(const Tensor& input, const Tensor& target, const Tensor& weight,
                     const CrossEntropyOptions& options) {
  const char* const op = op_name(options);
  require_floating(op, input);
  require_same_device(op, input, target);
  const int class_dim = input.ndim() > 1;
  if (input.ndim() == 0 || input.size(class_dim) == 0)
    fail(op, "expected input of shape (batch, classes, ...) with at least one class, got ",
         input.shape());
  if (!(options.smoothing >= 0 && options.smoothing <= 1))
    fail(op, "label_smoothing must be between 0 and 1, got ", options.smoothing);
  check_vector(op, "weight", weight, input.size(class_dim), input);
  if (tracks(weight)) fail(op, "the class weights cannot require grad");

  Shape label_shape = input.shape();
  label_shape.erase(class_dim);
  const bool soft = target.shape() == input.shape() && !options.normalized;
  if (soft && !is_floating(target.dtype()))
    fail(op, "a target of the input's shape ", input.shape(),
         " holds probabilities and must be floating-point, got ", target.dtype(),
         "; class labels have shape ", label_shape);
  if (soft && options.ignore_index >= 0)
    fail(op, "ignore_index does not apply to probability targets");
  if (!soft && target.shape() != label_shape)
    fail(op, "input of shape ", input.shape(), " needs a target of shape ", label_shape, ", got ",
         target.shape());
  if (!soft && category(target.dtype()) != 1)
    fail(op, "class labels must be integers, got ", target.dtype(), "; convert them with .long()");

  if (input.ndim() == 2) return rows_cross_entropy(input, target, weight, options);
  const int64_t rows = label_shape.product();
  const Tensor out = rows_cross_entropy(classes_last(input, rows),
                                        soft ? classes_last(target, rows) : reshape(target, {rows}),
                                        weight, options);
  return options.reduction == LossReduction::None ? view(out, label_shape) : out;
}

}  // namespace qg
