// Ops that copy: conversion, assignment and concatenation.
#pragma once

#include "kernels/map.h"

namespace qg {

Tensor clone(const Tensor& x);

// These return `x` itself when it already is as asked.
Tensor contiguous(const Tensor& x);
Tensor to_dtype(const Tensor& x, DType dtype);
Tensor to_device(const Tensor& x, Device device);

// An op runs on the GPU if any operand is there. As in PyTorch, only numbers and 0-d tensors may
// then come from the CPU. Returns whether some have to be brought over with `on_gpu`.
bool mixes_devices(const char* op, const Operand& a, const Operand& b);
Operand on_gpu(const Operand& operand);

// Broadcasts and converts `source`. Returns `target`.
Tensor assign(const char* op, const Tensor& target, const Operand& source);

// An assigned value's shape must broadcast to `shape`, once extra leading ones are dropped.
Tensor assignable_to(const char* op, const Tensor& value, const Shape& shape);

Tensor cat(std::span<const Tensor> tensors, int64_t dim);
Tensor stack(std::span<const Tensor> tensors, int64_t dim);

}  // namespace qg
