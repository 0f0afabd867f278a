// The autograd attributes that users can set on a tensor.
#pragma once

#include "core/tensor.h"

namespace qg {

void set_requires_grad(const Tensor& tensor, bool requires_grad);
void set_grad(const Tensor& tensor, const Tensor& grad);
void set_data(const Tensor& tensor, const Tensor& data);
void retain_grad(const Tensor& tensor);
void detach_in_place(const Tensor& tensor);
void clear_grad(const Tensor& tensor, bool set_to_none);

}  // namespace qg
