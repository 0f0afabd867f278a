#include "cpu/float_mode.h"
#include "cpu/isa/kernels.h"
#include "cpu/isa/parallel.h"
#include "cpu/isa/rows.h"
#include "kernels/class_scores.h"

namespace qg::cpu::QG_ISA {
namespace {

template <class T, bool logarithm>
QG_INLINE void forward_row(const T* x, T* y, int64_t count) {
  using M = Math<Vec<T>>;
  const Vec<T> largest = row_max(x, count);
  const T sum = row_sum<T>(count, [&](auto at) QG_INLINE_LAMBDA {
    const Vec<T> power = M::exp(at.load(x) - largest);
    if (!logarithm && at.count == kLanes<T>) at.store(y, power);
    return power;
  });
  const Vec<T> adjustment = logarithm ? M::log(splat(sum)) : splat(1 / sum);
  for_spans<T>(0, count, [&](auto at) QG_INLINE_LAMBDA {
    if (logarithm) return at.store(y, at.load(x) - largest - adjustment);
    // Reading back a partial store stalls for longer than the exponential takes.
    at.store(y, adjustment * (at.count == kLanes<T> ? at.load(y) : M::exp(at.load(x) - largest)));
  });
}

template <class T, bool logarithm>
QG_INLINE void backward_row(const T* y, const T* grad, T* grad_x, int64_t count) {
  const T sum = row_sum<T>(count, [&](auto at) QG_INLINE_LAMBDA {
    return softmax_grad_term(logarithm, at.load(grad), at.load(y));
  });
  for_spans<T>(0, count, [&](auto at) QG_INLINE_LAMBDA {
    at.store(grad_x, softmax_grad(logarithm, at.load(grad), at.load(y), splat(sum)));
  });
}

template <class T, bool logarithm>
void run(const SoftmaxArgs& args) {
  const int64_t classes = args.classes;
  const T* const in = static_cast<const T*>(args.in);
  const T* const grad = static_cast<const T*>(args.grad);
  T* const out = static_cast<T*>(args.out);
  parallel_for(args.rows, 1, args.rows * row_cycles<T>(classes), [=](int64_t begin, int64_t end) {
    for (int64_t at = begin * classes; at < end * classes; at += classes) {
      if (grad) {
        backward_row<T, logarithm>(in + at, grad + at, out + at, classes);
      } else {
        forward_row<T, logarithm>(in + at, out + at, classes);
      }
    }
  });
}

}  // namespace

void softmax(const SoftmaxArgs& args) {
  const FlushSubnormals flush;
  with_float_type(args.dtype,
                  [&]<class T>() { args.logarithm ? run<T, true>(args) : run<T, false>(args); });
}

}  // namespace qg::cpu::QG_ISA
