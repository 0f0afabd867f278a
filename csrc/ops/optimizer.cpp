#include "ops/optimizer.h"

#include <cmath>

#include "core/error.h"
#include "kernels/launch.h"
#include "kernels/map.h"

namespace qg {
namespace {

constexpr const char* kOp = "step";
uint64_t last_serial = 0;

unsigned variant_of(UpdateRule rule, const Hyperparameters& o) {
  using namespace update;
  const bool has_momentum = o.momentum != 0;
  switch (rule) {
    case UpdateRule::Sgd:
      return has_momentum ? Sgd::kMomentum | (o.nesterov ? Sgd::kNesterov : 0) : 0;
    case UpdateRule::RmsProp:
      return (has_momentum ? RmsProp::kMomentum : 0) | (o.centered ? RmsProp::kCentered : 0);
    case UpdateRule::Adam:
      return o.amsgrad ? Adam::kAmsgrad : 0;
    default:
      return 0;
  }
}

// `step` counts from 1.
UpdateSettings<double> settings_for(UpdateRule rule, const Hyperparameters& o, double step,
                                    bool is_new) {
  UpdateSettings<double> s = {.rate = o.lr,
                              .grad_sign = o.maximize ? -1.0 : 1.0,
                              .weight_decay = o.decoupled_weight_decay ? 0 : o.weight_decay,
                              .shrink = o.decoupled_weight_decay ? 1 - o.lr * o.weight_decay : 1,
                              .eps = o.eps,
                              .keep1 = o.momentum,
                              .take1 = is_new ? 1 : 1 - o.dampening,
                              .keep2 = o.beta2,
                              .take2 = 1 - o.beta2,
                              .unbias2 = 1};
  if (rule == UpdateRule::Adagrad) s.rate /= 1 + (step - 1) * o.lr_decay;
  if (rule == UpdateRule::Adam) {
    s.keep1 = o.beta1;
    s.take1 = 1 - o.beta1;
    s.rate /= 1 - std::pow(o.beta1, step);
    s.unbias2 = 1 / std::sqrt(1 - std::pow(o.beta2, step));
  }
  return s;
}

}  // namespace

StateNames state_names(UpdateRule rule, const Hyperparameters& options) {
  constexpr StateNames kNames[] = {{"momentum_buffer"},
                                   {"sum"},
                                   {"square_avg", "momentum_buffer", "grad_avg"},
                                   {"square_avg", "acc_delta"},
                                   {"exp_avg", "exp_avg_sq", "max_exp_avg_sq"}};
  StateNames names = kNames[static_cast<int>(rule)];
  with_update_rule(rule, variant_of(rule, options), [&]<class Rule, unsigned variant>() {
    for (int slot = 0; slot < kMaxUpdateStates; ++slot)
      if (!(Rule::slots(variant) >> slot & 1)) names[slot] = nullptr;
  });
  return names;
}

OptimizerStep::OptimizerStep(UpdateRule rule) : rule_(rule), serial_(++last_serial) {
  batches_[0].updates.reserve(6);
  held_.reserve(32);
}

void* OptimizerStep::input_data(const Tensor& tensor, const Tensor& parameter, const char* what,
                                bool written) {
  if (!tensor) return nullptr;
  require_same_device(kOp, parameter, tensor);
  if (tensor.dtype() != parameter.dtype() || tensor.shape() != parameter.shape())
    fail(kOp, "a parameter is ", parameter.dtype(), " of shape ", parameter.shape(), " but its ",
         what, " is ", tensor.dtype(), " of shape ", tensor.shape());
  if (written) begin_write(kOp, tensor);
  const Tensor& source = held_.emplace_back(packed(tensor));
  if (written && !source.is(tensor)) packed_copies_.emplace_back(source, tensor);
  return source.data();
}

bool OptimizerStep::takes(const Tensor& parameter) const {
  return parameter->grad && parameter->last_update != serial_;
}

void OptimizerStep::add(const Hyperparameters& options, const ParameterState& state) {
  const Tensor& parameter = state.parameter;
  parameter->last_update = serial_;
  require_floating(kOp, parameter);
  double step = 0;
  if (state.step) {
    if (state.step.dtype() != DType::Float32 || state.step.numel() != 1)
      fail(kOp, "the state's step must be one float32 value, got ", state.step.dtype(),
           " of shape ", state.step.shape());
    if (state.step.device() != Device::Cpu) fail(kOp, "the state's step must be on the CPU");
    begin_write(kOp, state.step);
    step = *state.step.data<float>() + 1;
    steps_.push_back(state.step);
  }
  ParameterUpdate update = {parameter.dtype(),
                            variant_of(rule_, options),
                            parameter.numel(),
                            input_data(parameter, parameter, "data", true),
                            input_data(Tensor(parameter->grad), parameter, "gradient", false),
                            {},
                            settings_for(rule_, options, step, state.is_new)};
  for (int slot = 0; slot < kMaxUpdateStates; ++slot)
    update.state[slot] = input_data(state.slots[slot], parameter, "optimizer state", true);
  Batch& batch = batches_[static_cast<int>(parameter.device())];
  batch.updates.push_back(update);
  batch.element_count += update.count;
}

void OptimizerStep::run() {
  for (const Device device : {Device::Cuda, Device::Cpu}) {
    const auto& [updates, element_count] = batches_[static_cast<int>(device)];
    if (!updates.empty())
      launch(device, UpdateArgs{rule_, updates.data(), static_cast<int64_t>(updates.size()),
                                element_count});
  }
  for (const auto& [copy, original] : packed_copies_) copy_into(original, copy);
  for (const Tensor& step : steps_) *step.data<float>() += 1;
}

}  // namespace qg
