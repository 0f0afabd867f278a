// Runs the tape backwards.
#pragma once

#include <span>
#include <vector>

#include "core/tensor.h"

namespace qg {

struct Root {
  Tensor output;
  Tensor grad;  // may be undefined for an output of one element
};

// Adds to `.grad` of every leaf. If it fails, no leaf has changed.
void backward(std::span<const Root> roots, bool retain_graph);

// The gradients of `inputs` alone: undefined for one that the roots do not depend on.
std::vector<Tensor> gradients(std::span<const Root> roots, std::span<const Tensor> inputs,
                              bool retain_graph);

void accumulate_grad(const Tensor& tensor, Tensor grad);

}  // namespace qg
