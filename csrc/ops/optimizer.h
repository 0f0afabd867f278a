// One optimizer step: every parameter is checked, and then all are updated in one launch.
#pragma once

#include <array>

#include "core/tensor.h"
#include "kernels/args.h"

namespace qg {

// A parameter group's options, by PyTorch's names. Each rule reads its own.
struct Hyperparameters {
  double lr = 0, weight_decay = 0, eps = 0;
  double momentum = 0, dampening = 0, lr_decay = 0, initial_accumulator_value = 0;
  double beta1 = 0, beta2 = 0;  // beta2 is also RMSprop's alpha and Adadelta's rho
  bool maximize = false, nesterov = false, centered = false, amsgrad = false;
  bool decoupled_weight_decay = false;
};

// The state tensors that a rule keeps for each parameter, by slot: null where a slot is unused.
using StateNames = std::array<const char*, kMaxUpdateStates>;
StateNames state_names(UpdateRule rule, const Hyperparameters& options);

struct ParameterState {
  Tensor parameter;
  std::array<Tensor, kMaxUpdateStates> slots;
  Tensor step;  // a 0-d float32 count on the CPU; SGD has none
  bool is_new = false;
};

class OptimizerStep {
 public:
  explicit OptimizerStep(UpdateRule rule);

  // Whether the parameter has a gradient and is not in this step yet.
  bool takes(const Tensor& parameter) const;
  void add(const Hyperparameters& options, const ParameterState& state);
  void run();

 private:
  void* input_data(const Tensor& tensor, const Tensor& parameter, const char* what, bool written);

  struct Batch {
    RecycledVector<ParameterUpdate> updates;
    int64_t element_count = 0;
  };

  UpdateRule rule_;
  uint64_t serial_;
  Batch batches_[2];  // by device
  RecycledVector<Tensor> held_, steps_;
  RecycledVector<std::pair<Tensor, Tensor>>
      packed_copies_;  // and the strided tensors they stand for
};

}  // namespace qg
