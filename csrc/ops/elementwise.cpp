#include "ops/elementwise.h"

#include "autograd/views.h"
#include "core/error.h"
#include "ops/checks.h"
#include "ops/copy.h"

namespace qg {
namespace {

using namespace formula;

struct Traits {
  const char* name;
  int arity;
  Domain domain;
  bool is_predicate, passes_grad;
  unsigned reads_a, reads_b;
};

constexpr auto kTraits = List::table([]<class F>() {
  return Traits{F::name,        F::arity,   F::domain, F::is_predicate,
                F::passes_grad, F::reads_a, F::reads_b};
});

const Traits& traits_of(FormulaId formula) { return kTraits[static_cast<int>(formula)]; }

template <class... Choices>
bool is_any(FormulaId formula) {
  return ((formula == id_of<Choices>) || ...);
}

struct Plan {
  Shape shape;
  DType compute, result;
};

void check_integer_operands(const Function& function, DType dtype, const Operand& b) {
  const char* const op = name(function.formula);
  if (dtype == DType::Bool && is_any<Sub, Neg>(function.formula))
    fail(op, "not defined for bool tensors; use ~ or ^, or convert with .float()");
  if (is_floating(function.alpha.dtype()))
    fail(op, "alpha must be an integer for ", dtype, " tensors, got ", function.alpha.as<double>());
  if (is_any<Pow>(function.formula) && !b.tensor && b.number.as<int64_t>() < 0)
    fail(op, "integers cannot be raised to the negative power ", b.number.as<int64_t>());
  // A bound that would replace every value has to be representable.
  if (!b.tensor && (b.number.as<double>() > 0 ? is_any<ClampMin, Maximum>(function.formula)
                                              : is_any<ClampMax, Minimum>(function.formula)))
    check_fits(op, b.number, dtype);
  if (is_any<TruncDivide, FloorDivide, Remainder>(function.formula)) check_divisor(op, b);
}

Plan plan_for(const Function& function, const Operand& a, const Operand& b) {
  const Traits& traits = traits_of(function.formula);
  const bool binary = traits.arity == 2;
  if (!a.tensor && !(binary && b.tensor)) fail<TypeError>(traits.name, "expected a tensor");
  DType dtype = binary ? result_type(a, b) : a.dtype();
  if (traits.domain == Domain::Real && !is_floating(dtype)) dtype = DType::Float32;
  if (traits.domain == Domain::Integer && is_floating(dtype))
    fail(traits.name, "expected integer or bool tensors, got ", dtype);
  Plan plan = {binary ? broadcast_shapes(traits.name, a.shape(), b.shape()) : a.shape(), dtype,
               traits.is_predicate ? DType::Bool : dtype};
  if (is_floating(dtype)) return plan;
  check_integer_operands(function, dtype, b);
  // A number too wide for the tensor must not wrap before it is compared or divided by.
  for (const Operand* operand : {&a, &b})
    if (!operand->tensor && !fits(operand->number, dtype)) plan.compute = DType::Int64;
  return plan;
}

void evaluate_into(const Tensor& out, const Function& function, DType compute, const Operand& a,
                   const Operand& b) {
  const Mapping mapping = {function.formula, compute, function.alpha, function.beta};
  traits_of(function.formula).arity == 1 ? map_into(out, mapping, a) : map_into(out, mapping, a, b);
}

// Which operands the gradients that will be wanted read.
unsigned reads_of(const Traits& traits, const Operand& a, const Operand& b) {
  return (a.tensor.requires_grad() ? traits.reads_a : 0) |
         (traits.arity == 2 && b.tensor.requires_grad() ? traits.reads_b : 0);
}

struct FunctionGradient {
  Mapping mapping;
  Shape shape;
  double divisor;
  Scalar number_a, number_b;

  void operator()(const Backward& pass) const {
    const Traits& traits = traits_of(mapping.formula);
    const Tensor grad = divisor == 1 ? pass.grad : apply<Div>(pass.grad, divisor);
    const auto operand = [&](int slot, unsigned reads, Scalar number) {
      Tensor saved = reads ? pass.saved(slot) : Tensor();
      return saved ? Operand(std::move(saved)) : Operand(number);
    };
    const auto gradient = [&](Part part, unsigned reads) {
      Tensor result = grad.new_empty(shape, mapping.compute);
      Mapping of_part = mapping;
      of_part.part = part;
      const Operand a = operand(0, reads & (kA | kOutput), number_a);
      traits.arity == 1 ? map_into(result, of_part, grad, a)
                        : map_into(result, of_part, grad, a, operand(1, reads & kB, number_b));
      return result;
    };
    const bool is_plain_sum = is_any<Add>(mapping.formula) && mapping.alpha.as<double>() == 1;
    if (pass.wants(0))
      pass.results[0] = traits.passes_grad ? grad : gradient(Part::GradA, traits.reads_a);
    if (pass.wants(1))
      pass.results[1] = is_plain_sum ? grad : gradient(Part::GradB, traits.reads_b);
  }
};

// `value_a` and `value_b` stand for the operands as they were before any write.
void record_with(const Function& function, DType compute, const Tensor& out, const Operand& a,
                 const Operand& b, const Tensor& value_a, const Tensor& value_b, double divisor) {
  const Traits& traits = traits_of(function.formula);
  const unsigned reads = reads_of(traits, a, b);
  const Shape shape = broadcast_shapes(traits.name, a.shape(), b.shape());
  Node& node = record(traits.name, out, {a.tensor, b.tensor},
                      FunctionGradient{{function.formula, compute, function.alpha, function.beta},
                                       shape,
                                       divisor,
                                       a.number,
                                       b.number});
  if (reads == kNothing) return;
  node.save({reads & kOutput ? out
             : reads & kA    ? value_a
                             : Tensor(),
             reads & kB ? value_b : Tensor()});
}

}  // namespace

const char* name(FormulaId formula) { return traits_of(formula).name; }

DType result_type(const Operand& a, const Operand& b) {
  const auto rank = [](const Operand& x) { return x.tensor ? 1 + (x.tensor.ndim() > 0) : 0; };
  const DType both = promote(a.dtype(), b.dtype());
  if (rank(a) == rank(b)) return both;
  const DType leading = rank(a) > rank(b) ? a.dtype() : b.dtype();
  return category(both) > category(leading) ? both : leading;
}

void record_function(const Function& function, DType compute, const Tensor& out, const Operand& a,
                     const Operand& b, double divisor) {
  record_with(function, compute, out, a, b, a.tensor, b.tensor, divisor);
}

Tensor apply(const Function& function, const Operand& a, const Operand& b) {
  if (mixes_devices(name(function.formula), a, b)) return apply(function, on_gpu(a), on_gpu(b));
  const Plan plan = plan_for(function, a, b);
  Tensor out = (a.tensor ? a.tensor : b.tensor).new_empty(plan.shape, plan.result);
  evaluate_into(out, function, plan.compute, a, b);
  if (is_floating(plan.result) && tracks(a.tensor, b.tensor))
    record_function(function, plan.compute, out, a, b);
  return out;
}

Tensor apply_in_place(const Function& function, const Tensor& a, const Operand& b) {
  const Traits& traits = traits_of(function.formula);
  if (a.device() == Device::Cpu) require_same_device(traits.name, a, b.tensor);
  if (b.tensor && mixes_devices(traits.name, a, b)) return apply_in_place(function, a, on_gpu(b));
  const Plan plan = plan_for(function, a, b);
  if (plan.shape != a.shape())
    fail(traits.name, "an in-place result of shape ", plan.shape,
         " does not fit the tensor's shape ", a.shape());
  if (category(plan.result) > category(a.dtype()))
    fail(traits.name, "an in-place result of type ", plan.result, " cannot be stored in a ",
         a.dtype(), " tensor");
  if (!begin_inplace(traits.name, a, b.tensor)) {
    evaluate_into(a, function, plan.compute, a, b);
    return a;
  }
  if (traits.is_predicate) fail(traits.name, "cannot compare in place while tracking gradients");
  const unsigned reads = reads_of(traits, a, b);
  const Tensor old_a = reads & kA ? copy_of(a) : a;
  const Tensor old_b =
      reads & kB && b.tensor && b.tensor->storage == a->storage ? copy_of(b.tensor) : b.tensor;
  evaluate_into(a, function, plan.compute, a, b);
  record_with(function, plan.compute, a, a, b, old_a, old_b, 1);
  return a;
}

Function power_function(const Operand& base, const Operand& exponent) {
  if (base.tensor && is_floating(base.dtype()) && !exponent.tensor) {
    const double power = exponent.number.as<double>();
    if (power == 1) return {id_of<Copy>};
    if (power == 2) return {id_of<Square>};
    if (power == 0.5) return {id_of<Sqrt>};
    if (power == -0.5) return {id_of<Rsqrt>};
    if (power == -1) return {id_of<Reciprocal>};
    if (power >= 3 && power <= 8 && power == static_cast<int>(power))
      return {id_of<SmallPower>, power};
  }
  return {id_of<Pow>};
}

Tensor where(const Tensor& condition, const Operand& a, const Operand& b) {
  if (condition.dtype() != DType::Bool)
    fail("where", "the condition must be a bool tensor, got ", condition.dtype());
  if (mixes_devices("where", condition, a) | mixes_devices("where", condition, b) |
      mixes_devices("where", a, b))
    return where(on_gpu(condition).tensor, on_gpu(a), on_gpu(b));
  const Shape shape =
      broadcast_shapes("where", condition.shape(), broadcast_shapes("where", a.shape(), b.shape()));
  Tensor out = condition.new_empty(shape, result_type(a, b));
  for (const Operand* operand : {&a, &b})
    if (!operand->tensor) check_fits("where", operand->number, out.dtype());
  map_into(out, {id_of<Where>, out.dtype()}, condition, a, b);
  if (!tracks(a.tensor, b.tensor)) return out;
  record("where", out, {a.tensor, b.tensor}, [](const Backward& pass) {
    if (pass.wants(0)) pass.results[0] = where(pass.saved(0), pass.grad, 0);
    if (pass.wants(1)) pass.results[1] = where(pass.saved(0), 0, pass.grad);
  }).save({condition});
  return out;
}

}  // namespace qg
