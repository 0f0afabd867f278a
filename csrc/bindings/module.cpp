#include "bindings/api.h"
#include "core/error.h"

namespace qg::bindings {
namespace {

void translate(std::exception_ptr error) {
  try {
    if (error) std::rethrow_exception(error);
  } catch (const IndexError& e) {
    py::set_error(PyExc_IndexError, e.what());
  } catch (const ValueError& e) {
    py::set_error(PyExc_ValueError, e.what());
  } catch (const TypeError& e) {
    py::set_error(PyExc_TypeError, e.what());
  }
}

}  // namespace

PYBIND11_MODULE(_C, module) {
  py::register_local_exception_translator(translate);
  py::register_local_exception<OutOfMemoryError>(module, "OutOfMemoryError", PyExc_RuntimeError);
  const Api api = {module, make_tensor_type()};
  module.attr("TensorBase") = api.tensor_type;
  for (const auto bind : {bind_devices, bind_types, bind_tensor, bind_creation, bind_numpy,
                          bind_elementwise, bind_shapes, bind_indexing, bind_reductions, bind_nn,
                          bind_autograd, bind_optimizer, bind_runtime})
    bind(api);
}

}  // namespace qg::bindings
