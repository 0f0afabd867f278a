#include "bindings/tensor_object.h"

#include "core/error.h"

namespace qg::bindings {
namespace {

struct TensorObject {
  PyObject ob_base;
  Tensor tensor;
};

PyTypeObject* base_type;
py::handle result_type, size_type;

void deallocate(PyObject* self) {
  Tensor& tensor = reinterpret_cast<TensorObject*>(self)->tensor;
  if (tensor && tensor->python_object == self) tensor->python_object = nullptr;
  tensor.~Tensor();
  PyTypeObject* const type = Py_TYPE(self);
  type->tp_free(self);
  Py_DECREF(type);
}

}  // namespace

py::object make_tensor_type() {
  PyType_Slot slots[] = {{Py_tp_dealloc, reinterpret_cast<void*>(deallocate)}, {0, nullptr}};
  PyType_Spec spec = {"quickgrad._C.TensorBase", sizeof(TensorObject), 0,
                      Py_TPFLAGS_DEFAULT | Py_TPFLAGS_BASETYPE | Py_TPFLAGS_DISALLOW_INSTANTIATION,
                      slots};
  result_type = PyType_FromSpec(&spec);
  if (!result_type) throw py::error_already_set();
  base_type = reinterpret_cast<PyTypeObject*>(result_type.ptr());
  size_type = reinterpret_cast<PyObject*>(&PyTuple_Type);
  return py::reinterpret_borrow<py::object>(result_type);
}

void set_result_types(py::type tensor, py::type size) {
  result_type = tensor.release();
  size_type = size.release();
}

const Tensor* tensor_in(py::handle object) {
  if (py::type::handle_of(object).is(result_type) || PyObject_TypeCheck(object.ptr(), base_type))
    return &reinterpret_cast<TensorObject*>(object.ptr())->tensor;
  return nullptr;
}

py::object to_python_as(py::handle type, const Tensor& tensor) {
  auto* const target = reinterpret_cast<PyTypeObject*>(type.ptr());
  if (!type.is(result_type) && !(PyType_Check(type.ptr()) && PyType_IsSubtype(target, base_type)))
    fail<TypeError>("_make_subclass", "expected a subclass of Tensor");
  PyObject* const object = target->tp_alloc(target, 0);
  if (!object) throw py::error_already_set();
  new (&reinterpret_cast<TensorObject*>(object)->tensor) Tensor(tensor);
  tensor->python_object = object;
  return py::reinterpret_steal<py::object>(object);
}

py::object to_python(const Tensor& tensor) {
  if (!tensor) return py::none();
  // An object with no references left is in the middle of being destroyed.
  auto* const existing = static_cast<PyObject*>(tensor->python_object);
  if (existing && Py_REFCNT(existing) > 0) return py::reinterpret_borrow<py::object>(existing);
  return to_python_as(result_type, Tensor(tensor));
}

py::tuple to_tuple(const Shape& values) {
  py::tuple result(values.size());
  for (int i = 0; i < values.size(); ++i)
    PyTuple_SET_ITEM(result.ptr(), i, py::int_(values[i]).release().ptr());
  return result;
}

py::object to_size(const Shape& shape) { return size_type(to_tuple(shape)); }

}  // namespace qg::bindings
