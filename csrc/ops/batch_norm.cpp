#include "ops/batch_norm.h"

#include "core/error.h"
#include "kernels/launch.h"
#include "ops/checks.h"
#include "ops/copy.h"
#include "ops/view.h"

namespace qg {
namespace {

constexpr const char* kOp = "batch_norm";

// `x` is contiguous with channels last.
BatchNormInputs kernel_inputs(const Tensor& x, const Tensor& weight, const Tensor& statistics,
                              bool training) {
  const int64_t channels = x.shape().back();
  return {x.dtype(), training,      x.numel() / channels, channels,
          x.data(),  weight.data(), statistics.data()};
}

void gradient(const Backward& pass, bool training) {
  const Tensor x = pass.saved(0), weight = pass.saved(1), statistics = pass.saved(2),
               grad = packed(pass.grad);
  if (pass.wants(0)) pass.results[0] = x.new_empty(x.shape());
  pass.results[1] = x.new_empty({x.shape().back()});
  pass.results[2] = x.new_empty({x.shape().back()});
  launch(x.device(),
         BatchNormGradArgs{kernel_inputs(x, weight, statistics, training), grad.data(),
                           pass.results[0].data(), pass.results[1].data(), pass.results[2].data()});
}

}  // namespace

Tensor batch_norm(const Tensor& input, const Tensor& running_mean, const Tensor& running_var,
                  const Tensor& weight, const Tensor& bias, bool training, double momentum,
                  double eps) {
  require_floating(kOp, input);
  if (input.ndim() < 2)
    fail<ValueError>(kOp, "expected input of shape (batch, channels, ...), got ", input.shape());
  const int64_t channels = input.size(1);
  check_vector(kOp, "running_mean", running_mean, channels, input);
  check_vector(kOp, "running_var", running_var, channels, input);
  check_vector(kOp, "weight", weight, channels, input);
  check_vector(kOp, "bias", bias, channels, input);
  if (!running_mean != !running_var || (!training && !running_mean))
    fail(kOp, "running_mean and running_var go together, and evaluation needs them");
  if (tracks(running_mean, running_var)) fail(kOp, "the running statistics cannot require grad");
  if (!(eps >= 0)) fail<ValueError>(kOp, "eps must not be negative, got ", eps);
  if (input.numel() == 0) return clone(input);
  if (training && input.numel() == channels)
    fail<ValueError>(kOp,
                     "expected more than 1 value per channel when training, got input of shape ",
                     input.shape(), "; call eval(), or drop the last batch with drop_last=True");

  const bool updates = training && running_mean;
  if (updates) begin_write(kOp, running_mean), begin_write(kOp, running_var);
  const Tensor x = contiguous(input.ndim() == 2 ? input : transpose(input, 1, -1));
  const Tensor mean = packed(running_mean), var = packed(running_var), scale = packed(weight),
               shift = packed(bias);
  const Tensor statistics = x.new_empty({2, channels}), out = x.new_empty(x.shape());
  launch(x.device(), BatchNormArgs{kernel_inputs(x, scale, statistics, training), shift.data(),
                                   mean.data(), var.data(), momentum, eps, out.data()});
  if (updates && !mean.is(running_mean)) copy_into(running_mean, mean);
  if (updates && !var.is(running_var)) copy_into(running_var, var);
  if (tracks(x, weight, bias))
    record(kOp, out, {x, weight, bias}, [training](const Backward& pass) {
      gradient(pass, training);
    }).save({x, scale, statistics});
  return input.ndim() == 2 ? out : contiguous(transpose(out, 1, -1));
}

}  // namespace qg
