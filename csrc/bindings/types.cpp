// dtype and Generator.
#include "bindings/api.h"
#include "core/error.h"

namespace qg::bindings {
namespace {

struct DTypeObject {
  DType dtype;
};

py::handle dtype_objects[kDTypeCount];

void bind_dtype(const py::module_& module) {
  py::class_<DTypeObject>(module, "dtype", "The type of a tensor's elements.")
      .def_property_readonly("name", [](DTypeObject self) { return name(self.dtype); })
      .def_property_readonly("itemsize", [](DTypeObject self) { return itemsize(self.dtype); })
      .def_property_readonly("is_floating_point",
                             [](DTypeObject self) { return is_floating(self.dtype); })
      .def("__repr__",
           [](DTypeObject self) { return std::string("quickgrad.") + name(self.dtype); })
      .def("__reduce__", [](DTypeObject self) { return name(self.dtype); });
  for (int i = 0; i < kDTypeCount; ++i) {
    const auto dtype = static_cast<DType>(i);
    dtype_objects[i] = py::cast(DTypeObject{dtype}).release();
    module.attr(name(dtype)) = dtype_objects[i];
  }
}

Tensor state_of(const Generator& generator) {
  Tensor state = Tensor::empty({sizeof generator}, DType::UInt8, Device::Cpu);
  std::memcpy(state.data(), &generator, sizeof generator);
  return state;
}

Generator from_state(const Tensor& state) {
  Generator generator;
  if (state.dtype() != DType::UInt8 || state.shape() != Shape{sizeof generator})
    fail("set_state", "expected the ", sizeof generator,
         " bytes from quickgrad's get_state(), got ", state.dtype(), " of shape ", state.shape());
  std::memcpy(&generator, moved(packed(state), Device::Cpu).data(), sizeof generator);
  return generator;
}

void bind_generator(const py::module_& module) {
  constexpr auto kSelf = py::return_value_policy::reference;
  py::class_<Generator>(module, "Generator", "A stream of random numbers.")
      .def(py::init([](Device) { return Generator(); }), "device"_a = py::none())
      .def(
          "manual_seed",
          [](Generator& self, const py::object& seed) -> Generator& {
            return self = {PyLong_AsUnsignedLongLongMask(py::int_(seed).ptr())};
          },
          "seed"_a, kSelf)
      .def("seed", [](Generator& self) { return (self = {nondeterministic_seed()}).seed; })
      .def("initial_seed", [](const Generator& self) { return self.seed; })
      .def("get_state", state_of)
      .def(
          "set_state",
          [](Generator& self, const Tensor& state) -> Generator& {
            return self = from_state(state);
          },
          "new_state"_a, kSelf)
      .def(py::pickle(&state_of, &from_state));
  module.attr("default_generator") = py::cast(&default_generator(), kSelf);
}

}  // namespace

std::optional<DType> dtype_from(py::handle object) {
  for (int i = 0; i < kDTypeCount; ++i)
    if (object.is(dtype_objects[i])) return static_cast<DType>(i);
  const auto* const type = reinterpret_cast<PyTypeObject*>(object.ptr());
  if (type == &PyFloat_Type) return DType::Float64;
  if (type == &PyLong_Type) return DType::Int64;
  if (type == &PyBool_Type) return DType::Bool;
  return std::nullopt;
}

std::optional<GeneratorArgument> generator_from(py::handle object) {
  if (object.is_none()) return default_generator();
  if (py::isinstance<Generator>(object)) return object.cast<Generator&>();
  return std::nullopt;
}

py::object to_python(DType dtype) {
  return py::reinterpret_borrow<py::object>(dtype_objects[static_cast<int>(dtype)]);
}

void bind_types(const Api& api) {
  bind_dtype(api.module);
  bind_generator(api.module);
}

}  // namespace qg::bindings
