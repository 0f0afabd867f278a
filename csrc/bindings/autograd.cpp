// Gradients and the attributes that control them.
#include "autograd/engine.h"
#include "autograd/graph.h"
#include "autograd/variable.h"
#include "bindings/api.h"
#include "core/error.h"

namespace qg::bindings {
namespace {

struct GradFn {
  // "log_softmax" becomes "LogSoftmaxBackward0".
  std::string name() const {
    std::string result;
    for (const char* c = node->op; *c; ++c)
      if (*c != '_')
        result += c == node->op || c[-1] == '_' ? static_cast<char>(std::toupper(*c)) : *c;
    return result + "Backward0";
  }

  Ref<Node> node;
};

using Roots = std::vector<std::pair<Tensor, OptionalTensor>>;

std::vector<Root> roots_from(const Roots& pairs) {
  std::vector<Root> roots;
  for (const auto& [output, grad] : pairs) roots.push_back({output, grad});
  return roots;
}

void bind_attributes(const Api& api) {
  api.property(
      "requires_grad", [](const Tensor& x) { return x.requires_grad(); }, set_requires_grad);
  api.property(
      "grad", [](const Tensor& x) { return x->grad; },
      [](const Tensor& x, const OptionalTensor& grad) { set_grad(x, grad); });
  api.property("data", [](const Tensor& x) { return x.alias(); }, set_data);
  api.property("is_leaf", [](const Tensor& x) { return !grad_fn_of(x); });
  api.property("grad_fn", [](const Tensor& x) {
    return grad_fn_of(x) ? py::cast(GradFn{x->grad_fn}) : py::none();
  });
  api.method(
      "requires_grad_", [](const Tensor& x, bool flag) { return set_requires_grad(x, flag), x; },
      "self"_a, "requires_grad"_a = true);
  api.function_and_method("detach", [](const Tensor& x) { return x.alias(); }, "input"_a);
  api.method("detach_", [](const Tensor& x) { return detach_in_place(x), x; });
  api.method("retain_grad", retain_grad);
}

}  // namespace

void bind_autograd(const Api& api) {
  py::class_<GradFn>(api.module, "GradFn", "The step of the tape that made a tensor.")
      .def("name", &GradFn::name)
      .def("__repr__", [](const GradFn& self) { return "<" + self.name() + ">"; });
  bind_attributes(api);
  api.function("is_grad_enabled", is_grad_enabled, "Whether ops on this thread are recorded.");
  api.function("set_grad_enabled", set_grad_enabled);
  api.method("_backward", [](const Tensor& output) {
    const Root root = {output, {}};
    backward({&root, 1}, false);
  });
  api.function("backward", [](const Roots& roots, bool retain_graph) {
    backward(roots_from(roots), retain_graph);
  });
  api.function("gradients",
               [](const Roots& roots, const std::vector<Tensor>& inputs, bool retain_graph) {
                 return gradients(roots_from(roots), inputs, retain_graph);
               });
  api.function("accumulate_grad", [](const Tensor& x, const Tensor& grad) {
    if (grad.shape() != x.shape() || grad.dtype() != x.dtype())
      fail("backward", "the gradient does not fit its tensor");
    accumulate_grad(x, grad);
  });
  api.function("clear_grads", [](py::handle parameters, bool set_to_none) {
    for (const py::handle parameter : py::list(py::reinterpret_borrow<py::object>(parameters))) {
      const Tensor* tensor = tensor_in(parameter);
      if (!tensor) fail<TypeError>("zero_grad", "expected tensors, got ", type_name(parameter));
      clear_grad(Tensor(*tensor), set_to_none);
    }
  });
}

}  // namespace qg::bindings
