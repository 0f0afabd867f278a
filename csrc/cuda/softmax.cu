#include "cuda/kernels.h"
#include "cuda/rows.cuh"
#include "kernels/class_scores.h"

namespace qg::cuda {
namespace {

template <class T>
struct Forward {
  QG_DEVICE void operator()(const Row& row) const {
    const T* const x = static_cast<const T*>(args.in) + row.index * row.length;
    T* const y = static_cast<T*>(args.out) + row.index * row.length;
    const T largest = row.max(x);
    const T sum = row.sum<T>([&](int64_t j) { return Math<T>::exp(x[j] - largest); });
    const T adjustment = args.logarithm ? Math<T>::log(sum) : 1 / sum;
    row.for_columns([&](int64_t j) {
      y[j] =
          args.logarithm ? x[j] - largest - adjustment : adjustment * Math<T>::exp(x[j] - largest);
    });
  }
  SoftmaxArgs args;
};

template <class T>
struct Backward {
  QG_DEVICE void operator()(const Row& row) const {
    const int64_t start = row.index * row.length;
    const T *y = static_cast<const T*>(args.in) + start,
            *grad = static_cast<const T*>(args.grad) + start;
    T* const out = static_cast<T*>(args.out) + start;
    const T sum =
        row.sum<T>([&](int64_t j) { return softmax_grad_term(args.logarithm, grad[j], y[j]); });
    row.for_columns([&](int64_t j) { out[j] = softmax_grad(args.logarithm, grad[j], y[j], sum); });
  }
  SoftmaxArgs args;
};

}  // namespace

void softmax(const SoftmaxArgs& args) {
  with_float_type(args.dtype, [&]<class T>() {
    args.grad ? for_rows(args.rows, args.classes, Backward<T>{args})
              : for_rows(args.rows, args.classes, Forward<T>{args});
  });
}

}  // namespace qg::cuda
