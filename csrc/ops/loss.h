// Loss functions.
#pragma once

#include "kernels/args.h"
#include "ops/elementwise.h"

namespace qg {

// Reduces one of the formulas in kernels/losses.h.
Tensor pointwise_loss(const Function& term, const Tensor& input, const Tensor& target,
                      LossReduction reduction);

struct CrossEntropyOptions {
  LossReduction reduction;
  int64_t ignore_index;
  double smoothing;
  bool normalized;  // the input is log-probabilities, which makes this the NLL loss
};

// `target` holds class labels, or probabilities in the input's shape. `weight` is optional.
Tensor cross_entropy(const Tensor& input, const Tensor& target, const Tensor& weight,
                     const CrossEntropyOptions& options);

}  // namespace qg
