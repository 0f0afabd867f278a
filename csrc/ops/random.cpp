#include "ops/random.h"

#include <cmath>

#include "autograd/views.h"
#include "core/error.h"
#include "kernels/elements.h"
#include "kernels/launch.h"
#include "kernels/threefry.h"
#include "ops/checks.h"
#include "ops/copy.h"
#include "ops/elementwise.h"

namespace qg {
namespace {

// Fills `x` with shift + scale * draws.
Tensor fill(const char* op, const Tensor& x, Distribution distribution, uint64_t range,
            Scalar shift, Scalar scale, Generator& generator) {
  const DType dtype = distribution == Distribution::Integer ? DType::Int64 : x.dtype();
  const bool direct = x.is_contiguous() && x.dtype() == dtype && !tracks(x, x->base);
  if (direct) begin_write(op, x);
  const Tensor draws = direct ? x : x.new_empty(x.shape(), dtype);
  const RandomKey key = next_key(generator);
  if (x.numel())
    launch(x.device(), RandomArgs{distribution, dtype, key, range, x.numel(), draws.data()});
  if (shift.as<double>() != 0 || scale.as<double>() != 1)
    map_into(draws,
             {.formula = id_of<formula::Add>,
              .compute = dtype,
              .alpha = scale,
              .on_fault = OnFault::Run},
             shift, draws);
  return direct ? x : assign(op, x, draws);
}

Tensor masked(const Tensor& x, DropoutArgs args) {
  const Tensor in = packed(x);
  Tensor out = x.new_empty(x.shape());
  args.in = in.data();
  args.out = out.data();
  args.dtype = x.dtype();
  if (args.count) launch(x.device(), args);
  return out;
}

}  // namespace

Tensor fill_uniform(const Tensor& x, double low, double high, Generator& generator) {
  require_floating("uniform_", x);
  if (!(low <= high)) fail("uniform_", "the range is empty: from ", low, " to ", high);
  if (!std::isfinite(x.dtype() == DType::Float32 ? static_cast<float>(high - low) : high - low))
    fail("uniform_", "the range from ", low, " to ", high, " is too wide for ", x.dtype());
  // Rounding could reach `high`, so the range ends at the value just below it.
  const double width = with_float_type(x.dtype(), [&]<class T>() {
    const T first = static_cast<T>(low), last = std::nextafter(static_cast<T>(high), first);
    return low == 0 ? high : double{last} - first;
  });
  return fill("uniform_", x, Distribution::Uniform, 0, low, width, generator);
}

Tensor fill_normal(const Tensor& x, double mean, double deviation, Generator& generator) {
  require_floating("normal_", x);
  if (!(deviation >= 0)) fail("normal_", "std must not be negative, got ", deviation);
  return fill("normal_", x, Distribution::Normal, 0, mean, deviation, generator);
}

Tensor fill_integers(const Tensor& x, int64_t low, int64_t high, Generator& generator) {
  if (low >= high) fail("randint", "low must be less than high, got ", low, " and ", high);
  check_fits("randint", low, x.dtype());
  check_fits("randint", high - 1, x.dtype());
  return fill("randint", x, Distribution::Integer, high - low, low, 1, generator);
}

// Fisher-Yates, inside out: each random word is read just before its place is written.
Tensor randperm(int64_t count, Generator& generator) {
  checked_numel("randperm", {count});
  const Tensor out = Tensor::empty({count}, DType::Int64, Device::Cpu);
  fill("randperm", out, Distribution::Integer, UINT64_MAX, 0, 1, generator);
  int64_t* const order = out.data<int64_t>();
  for (int64_t i = 0; i < count; ++i) {
    const int64_t j = integer_below(i + 1, order[i]);
    order[i] = order[j];
    order[j] = i;
  }
  return out;
}

Tensor dropout(const Tensor& x, double probability, bool training) {
  if (!(probability >= 0 && probability <= 1))
    fail<ValueError>("dropout", "the probability must be between 0 and 1, got ", probability);
  if (!training || probability == 0) return x;
  require_floating("dropout", x);
  if (probability == 1) return apply<formula::Mul>(x, 0);
  const DropoutArgs args = {x.dtype(),
                            next_key(default_generator()),
                            static_cast<uint32_t>(probability * 0x1p32),
                            1 / (1 - probability),
                            x.numel(),
                            nullptr,
                            nullptr};
  Tensor out = masked(x, args);
  if (tracks(x))
    record("dropout", out, {x},
           [args](const Backward& pass) { pass.results[0] = masked(pass.grad, args); });
  return out;
}

}  // namespace qg
