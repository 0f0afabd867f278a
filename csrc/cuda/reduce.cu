#include "cuda/reduce.cuh"

#include "cuda/kernels.h"
#include "kernels/reducers.h"

namespace qg::cuda {
namespace {

template <class R>
struct Values {
  using Accumulator = typename R::Accumulator;
  QG_DEVICE Accumulator identity() const { return R::identity; }
  QG_DEVICE Accumulator load(int64_t offset, int64_t, int64_t) const { return in[offset]; }
  QG_DEVICE Accumulator combine(Accumulator a, Accumulator b) const { return R::combine(a, b); }
  QG_DEVICE void finish(int64_t result, Accumulator total) const {
    out[result] = finished<R>(total, divisor);
  }

  const typename R::Input* in;
  typename R::Output* out;
  double divisor;
};

// The first position of the extreme value.
template <class R>
struct Positions {
  using T = typename R::Input;
  struct Accumulator {
    T value;
    int64_t position;
  };
  QG_DEVICE Accumulator identity() const { return {R::identity, INT64_MAX}; }
  QG_DEVICE Accumulator load(int64_t offset, int64_t position, int64_t) const {
    return {in[offset], position};
  }
  QG_DEVICE Accumulator combine(Accumulator a, Accumulator b) const {
    const T best = R::combine(a.value, b.value);
    const int64_t from_a = is_extreme(a.value, best) ? a.position : INT64_MAX;
    return {best, is_extreme(b.value, best) ? at_most(from_a, b.position) : from_a};
  }
  QG_DEVICE void finish(int64_t result, Accumulator total) const { out[result] = total.position; }

  const T* in;
  int64_t* out;
};

template <class R>
void reduce_with(const ReduceArgs& args) {
  const auto* const in = static_cast<const typename R::Input*>(args.in);
  if constexpr (R::selects) {
    if (args.reduction >= Reduction::ArgMax)
      return reduce_axis(args, Positions<R>{in, static_cast<int64_t*>(args.out)});
  }
  reduce_axis(args, Values<R>{in, static_cast<typename R::Output*>(args.out), args.divisor});
}

}  // namespace

void reduce(const ReduceArgs& args) {
  with_reducer(args.reduction, args.dtype, [&]<class R>() { reduce_with<R>(args); });
}

}  // namespace qg::cuda
