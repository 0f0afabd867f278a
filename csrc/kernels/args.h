// One plain argument struct for each kernel. Pointers are to contiguous memory unless strides
// come with them, and an optional pointer is null when absent. `work()` is a rough cost in
// element operations.
#pragma once

#include "core/generator.h"
#include "core/scalar.h"
#include "core/shape.h"
#include "kernels/formula_list.h"
#include "kernels/updates.h"

namespace qg {

inline constexpr int kMaxMapInputs = 3;

// What a launch on a GPU does between a failed check and its exception; see CheckArgs.
enum class OnFault : uint8_t { Run, Skip, WriteZeros };

struct MapOperand {
  void* data;  // null for a constant
  Scalar constant;
  DType dtype;
  int64_t strides[kMaxDims];
};

// out = formula(inputs...), elementwise over `sizes`. Inputs are converted to `compute`, and the
// result to the output's dtype.
struct MapArgs {
  FormulaId formula;
  Part part;
  DType compute;
  int input_count;
  int ndim;  // at least 1
  int64_t count;
  int64_t sizes[kMaxDims];
  MapOperand out, inputs[kMaxMapInputs];
  Scalar alpha, beta;
  OnFault on_fault;
  int64_t work() const { return count; }
};

// A contiguous array seen as [outer, length, inner], to be processed along `length`.
struct Axis {
  int64_t outer, length, inner;
  int64_t work() const { return outer * length * inner; }
};

enum class Reduction : uint8_t { Sum, Prod, Max, Min, ArgMax, ArgMin };

// Sums and products accumulate in double or int64. The output is int64 for ArgMax and ArgMin and
// for sums and products of integers, and otherwise has the input's dtype.
struct ReduceArgs : Axis {
  Reduction reduction;
  DType dtype;
  const void* in;
  void* out;
  double divisor;  // of a floating-point sum
};

struct SoftmaxArgs {
  DType dtype;
  bool logarithm;
  int64_t rows, classes;
  const void* in;    // forward: the logits; backward: the forward's output
  const void* grad;  // null for the forward pass
  void* out;
  int64_t work() const { return 4 * rows * classes; }
};

struct MatrixOperand {
  const void* data;
  int64_t batch_stride, row_stride, column_stride;  // one of the last two is 1
  bool is_data = false;  // a hint that it is read from step to step, and not rewritten
};

inline constexpr FormulaId kNoActivation = id_of<formula::Copy>;

// c[batch, m, n] = activation(a[batch, m, k] @ b[batch, k, n] + bias[n]), with k at least 1.
struct GemmArgs {
  DType dtype;
  int64_t batch, m, n, k;
  MatrixOperand a, b;
  const void* bias;
  void* c;
  FormulaId activation;  // kNoActivation, Relu, Sigmoid or Tanh
  int64_t work() const { return batch * (m * n * k / 16 + m * k + k * n); }
};

enum class LossReduction : uint8_t { None, Mean, Sum };

struct CrossEntropyInputs {
  DType dtype;
  LossReduction reduction;
  bool normalized;  // the scores are already log-probabilities
  int64_t rows, classes;
  const void* scores;
  const int64_t* labels;  // or else `targets`, shaped like the scores
  const void* targets;
  const void* weights;
  int64_t ignore_index;
  double smoothing;
  // Written by the forward pass for the backward: each row's largest score, then each row's
  // log-sum-exp after subtracting it, then the divisor of the reduction.
  void* statistics;
  int64_t work() const { return 4 * rows * classes; }
};

struct CrossEntropyArgs : CrossEntropyInputs {
  void* row_losses;
  void* loss;  // unless the reduction is None
};

struct CrossEntropyGradArgs : CrossEntropyInputs {
  const void* grad;  // one value, or one for each row if the reduction is None
  void* grad_scores;
};

// Over x[rows, channels].
struct BatchNormInputs {
  DType dtype;
  bool training;
  int64_t rows, channels;
  const void* x;
  const void* weight;
  void* statistics;  // written by the forward pass: the means, then the inverse deviations
  int64_t work() const { return 3 * rows * channels; }
};

struct BatchNormArgs : BatchNormInputs {
  const void* bias;
  void *running_mean, *running_var;
  double momentum, eps;
  void* out;
};

struct BatchNormGradArgs : BatchNormInputs {
  const void* grad;
  void *grad_x, *grad_weight, *grad_bias;  // only the first is optional
};

// Zeroes the elements whose random word is below `threshold`, and scales the others. The backward
// pass is the same launch on the gradient, so no mask is stored.
struct DropoutArgs {
  DType dtype;
  RandomKey key;
  uint32_t threshold;
  double scale;
  int64_t count;
  const void* in;
  void* out;
  int64_t work() const { return 4 * count; }
};

enum class Distribution : uint8_t { Uniform, Normal, Integer };

// Uniform on [0, 1), standard normal, or int64 in [0, range).
struct RandomArgs {
  Distribution distribution;
  DType dtype;
  RandomKey key;
  uint64_t range;
  int64_t count;
  void* out;
  int64_t work() const { return 8 * count; }
};

// out[i] = i
struct IotaArgs {
  int64_t count;
  int64_t* out;
  int64_t work() const { return count; }
};

enum class Requirement : uint8_t { Label, Index, Probability, NonZero };

// Raises unless every value meets the requirement. Labels lie in [0, size) or equal `ignored`;
// indices lie in [-size, size); probabilities lie in [0, 1]. A GPU raises at the next read
// instead, and until then leaves weights alone and starts each backward pass from zero.
struct CheckArgs {
  const char* op;  // with static lifetime, like `what`
  const char* what;
  Requirement requirement;
  DType dtype;
  int64_t count;
  const void* values;
  int64_t size, ignored;
  int64_t work() const { return count; }
};

[[noreturn]] void fail_check(const CheckArgs& check, Scalar value);

// Strided dimensions, walked in row-major order.
struct Layout {
  int ndim;  // at least 1
  int64_t count;
  int64_t sizes[kMaxDims], strides[kMaxDims];

  QG_INLINE int64_t offset(int64_t position) const {
    int64_t result = 0;
    for (int d = ndim - 1; d > 0; --d) {
      result += position % sizes[d] * strides[d];
      position /= sizes[d];
    }
    return result + position * strides[0];
  }
};

// One index tensor, selecting along a dimension of this size and stride.
struct IndexOperand {
  const int64_t* values;
  int64_t size, stride;
};

enum class Transfer : uint8_t { Take, Put, Accumulate };

// Moves elements between packed[outer, count, inner] and the `indexed` tensor, where position i
// is selected by the i-th value of each index. Only floats accumulate.
struct IndexArgs {
  Transfer transfer;
  DType dtype;
  void *indexed, *packed;
  Layout outer, inner;
  int64_t count;
  int index_count;
  IndexOperand indices[kMaxDims];
  OnFault on_fault = OnFault::Run;  // or Skip
  int64_t work() const { return outer.count * count * inner.count; }

  QG_INLINE bool is_in_range(int64_t i) const {
    for (int j = 0; j < index_count; ++j)
      if (indices[j].values[i] < -indices[j].size || indices[j].values[i] >= indices[j].size)
        return false;
    return true;
  }

  QG_INLINE int64_t offset(int64_t i) const {
    int64_t result = 0;
    for (int j = 0; j < index_count; ++j) {
      const int64_t index = indices[j].values[i];
      result += (index < 0 ? index + indices[j].size : index) * indices[j].stride;
    }
    return result;
  }
};

// Writes the flat positions of the first `capacity` true elements.
struct NonzeroArgs {
  int64_t count, capacity;
  const uint8_t* mask;
  int64_t* positions;
  int64_t work() const { return count; }
};

struct ParameterUpdate {
  DType dtype;
  unsigned variant;
  int64_t count;
  void* parameter;
  const void* grad;
  void* state[kMaxUpdateStates];
  UpdateSettings<double> settings;
};

// One optimizer step over all parameters.
struct UpdateArgs {
  UpdateRule rule;
  const ParameterUpdate* updates;  // in host memory
  int64_t update_count;
  int64_t element_count;
  int64_t work() const { return 2 * element_count; }
};

// X(kernel, Args) for every kernel. Each back end defines `void kernel(const Args&)`.
#define QG_KERNELS(X)                         \
  X(map, MapArgs)                             \
  X(reduce, ReduceArgs)                       \
  X(softmax, SoftmaxArgs)                     \
  X(gemm, GemmArgs)                           \
  X(cross_entropy, CrossEntropyArgs)          \
  X(cross_entropy_grad, CrossEntropyGradArgs) \
  X(batch_norm, BatchNormArgs)                \
  X(batch_norm_grad, BatchNormGradArgs)       \
  X(dropout, DropoutArgs)                     \
  X(random, RandomArgs)                       \
  X(iota, IotaArgs)                           \
  X(check, CheckArgs)                         \
  X(index, IndexArgs)                         \
  X(nonzero, NonzeroArgs)                     \
  X(update_parameters, UpdateArgs)

struct KernelTable {
#define QG_ENTRY(kernel, Args) void (*kernel)(const Args&);
  QG_KERNELS(QG_ENTRY)
#undef QG_ENTRY
};

}  // namespace qg
