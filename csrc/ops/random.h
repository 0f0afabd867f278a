// Ops that draw from a generator.
#pragma once

#include "core/generator.h"
#include "core/tensor.h"

namespace qg {

// These fill `x` and return it.
Tensor fill_uniform(const Tensor& x, double low, double high, Generator& generator);
Tensor fill_normal(const Tensor& x, double mean, double deviation, Generator& generator);
Tensor fill_integers(const Tensor& x, int64_t low, int64_t high, Generator& generator);

Tensor randperm(int64_t count, Generator& generator);
Tensor dropout(const Tensor& x, double probability, bool training);

}  // namespace qg
