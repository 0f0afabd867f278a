// Defines functions on the module and on the tensor type.
#pragma once

#include "bindings/arguments.h"

namespace qg::bindings {

using namespace pybind11::literals;

struct Api {
  template <class Function, class... Extra>
  void function(const std::string& name, Function body, const Extra&... extra) const {
    module.attr(name.c_str()) =
        py::cpp_function(body, py::name(name.c_str()), py::scope(module), extra...);
  }

  // `extra` names the tensor too, as the first argument.
  template <class Function, class... Extra>
  void method(const std::string& name, Function body, const Extra&... extra) const {
    attach(name, py::cpp_function(body, py::name(name.c_str()), extra...));
  }

  template <class Function, class... Extra>
  void function_and_method(const std::string& name, Function body, const Extra&... extra) const {
    function(name, body, extra...);
    attach(name, module.attr(name.c_str()));
  }

  template <class... Accessors>
  void property(const char* name, Accessors... accessors) const {
    const py::handle property_type = reinterpret_cast<PyObject*>(&PyProperty_Type);
    tensor_type.attr(name) = property_type(py::cpp_function(accessors, py::name(name))...);
  }

  void attach(const std::string& name, const py::object& function) const {
    tensor_type.attr(name.c_str()) =
        py::reinterpret_steal<py::object>(PyInstanceMethod_New(function.ptr()));
  }

  py::module_ module;
  py::object tensor_type;
};

void bind_types(const Api& api);
void bind_devices(const Api& api);
void bind_tensor(const Api& api);
void bind_creation(const Api& api);
void bind_numpy(const Api& api);
void bind_elementwise(const Api& api);
void bind_shapes(const Api& api);
void bind_indexing(const Api& api);
void bind_reductions(const Api& api);
void bind_nn(const Api& api);
void bind_autograd(const Api& api);
void bind_optimizer(const Api& api);
void bind_runtime(const Api& api);

}  // namespace qg::bindings
