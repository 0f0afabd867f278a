// Elementwise functions, their in-place forms and their operators.
#include "ops/elementwise.h"

#include "bindings/api.h"
#include "bindings/numpy.h"
#include "core/error.h"

namespace qg::bindings {
namespace {

using namespace formula;

Function function_for(FormulaId formula, const Operand& a, const Operand& b) {
  return formula == id_of<Pow> ? power_function(a, b) : Function{formula};
}

Tensor binary(FormulaId formula, const Operand& a, const Operand& b) {
  return apply(function_for(formula, a, b), a, b);
}
Tensor binary_in_place(FormulaId formula, const Tensor& a, const Operand& b) {
  return apply_in_place(function_for(formula, a, b), a, b);
}

void bind_unary(const Api& api, FormulaId formula) {
  const std::string op = name(formula);
  api.function_and_method(op, [=](const Tensor& x) { return apply({formula}, x); }, "input"_a);
  api.function_and_method(
      op + "_", [=](const Tensor& x) { return apply_in_place({formula}, x); }, "input"_a);
}

void bind_binary(const Api& api, FormulaId formula, const std::string& op,
                 const char* other = "other") {
  api.function_and_method(
      op, [=](const Operand& a, const Operand& b) { return binary(formula, a, b); }, "input"_a,
      py::arg(other));
  api.method(
      op + "_", [=](const Tensor& a, const Operand& b) { return binary_in_place(formula, a, b); },
      "self"_a, py::arg(other));
}

void bind_scaled(const Api& api, FormulaId formula) {
  const std::string op = name(formula);
  api.function_and_method(
      op,
      [=](const Operand& a, const Operand& b, Scalar alpha) {
        return apply({formula, alpha}, a, b);
      },
      "input"_a, "other"_a, py::kw_only(), "alpha"_a = 1);
  api.method(
      op + "_",
      [=](const Tensor& a, const Operand& b, Scalar alpha) {
        return apply_in_place({formula, alpha}, a, b);
      },
      "self"_a, "other"_a, py::kw_only(), "alpha"_a = 1);
}

void bind_division(const Api& api) {
  using Mode = std::optional<std::string>;
  constexpr auto division = [](const Mode& mode) -> Function {
    if (!mode) return {id_of<Div>};
    if (mode != "trunc" && mode != "floor")
      fail("div", "rounding_mode must be None, 'trunc' or 'floor', got '", *mode, "'");
    return {mode == "trunc" ? id_of<TruncDivide> : id_of<FloorDivide>};
  };
  api.function_and_method(
      "div",
      [=](const Operand& a, const Operand& b, const Mode& mode) {
        return apply(division(mode), a, b);
      },
      "input"_a, "other"_a, py::kw_only(), "rounding_mode"_a = py::none());
  api.method(
      "div_",
      [=](const Tensor& a, const Operand& b, const Mode& mode) {
        return apply_in_place(division(mode), a, b);
      },
      "self"_a, "other"_a, py::kw_only(), "rounding_mode"_a = py::none());
}

void bind_operator(const Api& api, FormulaId formula, const std::string& stem, bool is_arithmetic) {
  api.method(
      "__" + stem + "__", [=](const Operand& a, const Operand& b) { return binary(formula, a, b); },
      py::is_operator());
  if (!is_arithmetic) return;
  api.method(
      "__r" + stem + "__",
      [=](const Tensor& b, py::handle object) -> py::object {
        // NumPy would end up here for `array += tensor`, and rebind the name instead of writing.
        if (is_array(object) && py::len(object.attr("shape")) > 0)
          fail<TypeError>(name(formula),
                          "the left operand is a NumPy array; convert one side, with "
                          "quickgrad.tensor(array) or tensor.numpy()");
        const std::optional<Operand> a = operand_from(object);
        return a ? to_python(binary(formula, *a, b))
                 : py::reinterpret_borrow<py::object>(Py_NotImplemented);
      },
      py::is_operator());
  api.method(
      "__i" + stem + "__",
      [=](const Tensor& a, const Operand& b) { return binary_in_place(formula, a, b); },
      py::is_operator());
}

// An activation with options, as `name(input, alpha, beta, inplace)` for nn.functional to wrap.
void bind_activation(const Api& api, FormulaId formula, const char* op) {
  api.function(op, [=](const Tensor& x, double alpha, double beta, bool inplace) {
    return inplace ? apply_in_place({formula, alpha, beta}, x) : apply({formula, alpha, beta}, x);
  });
}

}  // namespace

void bind_elementwise(const Api& api) {
  for (const FormulaId formula :
       {id_of<Neg>,        id_of<Sign>, id_of<Floor>,  id_of<Ceil>,    id_of<Round>,
        id_of<Trunc>,      id_of<Abs>,  id_of<Square>, id_of<Sqrt>,    id_of<Rsqrt>,
        id_of<Reciprocal>, id_of<Exp>,  id_of<Expm1>,  id_of<Log>,     id_of<Log1p>,
        id_of<Sin>,        id_of<Cos>,  id_of<Relu>,   id_of<Sigmoid>, id_of<Tanh>})
    bind_unary(api, formula);
  for (const FormulaId formula :
       {id_of<LeakyRelu>, id_of<Elu>, id_of<Gelu>, id_of<Silu>, id_of<Softplus>})
    bind_activation(api, formula, name(formula));
  bind_activation(api, id_of<GeluTanh>, "gelu_tanh");

  for (const FormulaId formula :
       {id_of<Mul>, id_of<FloorDivide>, id_of<Remainder>, id_of<Maximum>, id_of<Minimum>,
        id_of<LogicalAnd>, id_of<LogicalOr>, id_of<LogicalXor>, id_of<BitwiseAnd>, id_of<BitwiseOr>,
        id_of<BitwiseXor>})
    bind_binary(api, formula, name(formula));
  bind_binary(api, id_of<Pow>, "pow", "exponent");
  bind_binary(api, id_of<ClampMin>, "clamp_min", "min");
  bind_binary(api, id_of<ClampMax>, "clamp_max", "max");
  bind_scaled(api, id_of<Add>);
  bind_scaled(api, id_of<Sub>);
  bind_division(api);
  api.function("select_by", where, "condition"_a, "input"_a, "other"_a);

  for (const FormulaId formula : {id_of<Equal>, id_of<NotEqual>, id_of<Less>, id_of<LessEqual>,
                                  id_of<Greater>, id_of<GreaterEqual>}) {
    bind_binary(api, formula, name(formula));
    bind_operator(api, formula, name(formula), false);
  }
  const std::pair<FormulaId, const char*> operators[] = {{id_of<Add>, "add"},
                                                         {id_of<Sub>, "sub"},
                                                         {id_of<Mul>, "mul"},
                                                         {id_of<Div>, "truediv"},
                                                         {id_of<FloorDivide>, "floordiv"},
                                                         {id_of<Remainder>, "mod"},
                                                         {id_of<Pow>, "pow"},
                                                         {id_of<BitwiseAnd>, "and"},
                                                         {id_of<BitwiseOr>, "or"},
                                                         {id_of<BitwiseXor>, "xor"}};
  for (const auto& [formula, stem] : operators) bind_operator(api, formula, stem, true);
  api.attach("__neg__", api.module.attr("neg"));
  api.attach("__abs__", api.module.attr("abs"));
}

}  // namespace qg::bindings
