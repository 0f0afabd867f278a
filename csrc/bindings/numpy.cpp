#include "bindings/numpy.h"

#include <pybind11/numpy.h>

#include "autograd/graph.h"
#include "bindings/api.h"
#include "core/error.h"

namespace qg::bindings {
namespace {

struct ArrayLender final : Lender {
  explicit ArrayLender(py::array array) : array(std::move(array)) {}

  // A temporary array that owns its memory, or a temporary view of one, is ours alone.
  bool is_shared() const override {
    for (PyObject* link = array.ptr(); Py_REFCNT(link) == 1 && py::isinstance<py::array>(link);) {
      const auto current = py::reinterpret_borrow<py::array>(link);
      if (current.owndata()) return false;
      link = current.base().ptr();
      if (!link) break;
    }
    return true;
  }

  py::array array;
};

py::dtype numpy_dtype(DType dtype) {
  return with_type(dtype, []<class T>() { return py::dtype::of<T>(); });
}

// Ignores byte order.
std::optional<DType> matching_dtype(const py::array& array) {
  for (int i = 0; i < kDTypeCount; ++i) {
    const py::dtype candidate = numpy_dtype(static_cast<DType>(i));
    if (candidate.kind() == array.dtype().kind() && candidate.itemsize() == array.itemsize())
      return static_cast<DType>(i);
  }
  return std::nullopt;
}

// The narrow types that we lack are copied into ones that hold all their values.
std::optional<DType> holding_dtype(const py::array& array) {
  if (const std::optional<DType> match = matching_dtype(array)) return match;
  const char kind = array.dtype().kind();
  if (array.itemsize() > 4 || (kind != 'i' && kind != 'u' && kind != 'f')) return std::nullopt;
  return kind == 'f' ? DType::Float32 : DType::Int64;
}

DType supported(const char* op, std::optional<DType> dtype, const py::array& array) {
  if (dtype) return *dtype;
  fail<TypeError>(
      op, "arrays of ", std::string(py::str(array.dtype())),
      " are not supported; convert with astype() to float32, float64, int64, int32, uint8 or bool");
}

// Why the array's memory cannot be used as it is; null if it can.
const char* obstacle_in(const py::array& array, DType dtype) {
  if (!array.dtype().equal(numpy_dtype(dtype))) return "a foreign byte order";
  if (array.size() == 0) return nullptr;
  auto misalignment = reinterpret_cast<intptr_t>(array.data());
  for (int d = 0; d < array.ndim(); ++d) {
    if (array.shape(d) == 1) continue;
    if (array.strides(d) < 0) return "negative strides";
    misalignment |= array.strides(d);
  }
  return misalignment % itemsize(dtype) ? "unaligned elements" : nullptr;
}

Tensor borrow(const py::array& array, DType dtype) {
  const Shape shape(array.shape(), array.shape() + array.ndim());
  checked_numel("from_numpy", shape);
  Shape strides = contiguous_strides(shape);
  for (int d = 0; d < shape.size() && array.size() > 0; ++d)
    if (shape[d] > 1) strides[d] = array.strides(d) / itemsize(dtype);
  auto storage =
      make_ref<Storage>(const_cast<void*>(array.data()), span(shape, strides) * itemsize(dtype),
                        std::make_unique<ArrayLender>(array), !array.writeable());
  return Tensor(std::move(storage), dtype, shape, strides, 0);
}

Tensor from_numpy(py::handle object) {
  if (!is_array(object))
    fail<TypeError>("from_numpy", "expected a NumPy array, got ", type_name(object));
  const auto array = py::reinterpret_borrow<py::array>(object);
  const DType dtype = supported("from_numpy", matching_dtype(array), array);
  if (const char* obstacle = obstacle_in(array, dtype))
    fail<ValueError>("from_numpy", "an array with ", obstacle,
                     " cannot be shared; copy it with quickgrad.tensor(array)");
  return borrow(array, dtype);
}

py::array to_numpy(const Tensor& tensor) {
  if (tracks(tensor)) fail("numpy", "the tensor requires grad; use tensor.detach().numpy()");
  if (tensor.device() != Device::Cpu)
    fail<TypeError>("numpy", "the tensor is on ", tensor.device(), "; use tensor.cpu().numpy()");
  const Tensor x = tensor.alias();
  ++x->storage->exports;
  const py::capsule owner(new Tensor(x), [](void* pointer) {
    const std::unique_ptr<Tensor> exported(static_cast<Tensor*>(pointer));
    --(*exported)->storage->exports;
  });
  SavedTensor::guard_all_in(*x->storage);
  Shape strides = x.strides();
  for (int d = 0; d < x.ndim(); ++d) strides[d] *= itemsize(x.dtype());
  py::array array(numpy_dtype(x.dtype()), x.shape(), strides, x.data(), owner);
  if (x->storage->read_only) array.attr("setflags")("write"_a = false);
  return array;
}

}  // namespace

bool is_array(py::handle object) {
  return PyObject_CheckBuffer(object.ptr()) && py::isinstance<py::array>(object);
}

py::object python_number_in(py::handle object) {
  if (!PyObject_CheckBuffer(object.ptr()) || !py::hasattr(object, "dtype")) return {};
  const py::array array = py::array::ensure(object);
  if (!array || array.ndim() > 0) return {};
  const char kind = array.dtype().kind();
  if (kind == 'f') return py::float_(py::reinterpret_borrow<py::object>(object));
  return kind == 'i' || kind == 'u' || kind == 'b' ? array.attr("item")() : py::object();
}

Tensor copy_of_array(py::handle object, std::optional<DType> wanted) {
  py::array array = py::reinterpret_borrow<py::object>(object);
  const bool is_numeric =
      std::string_view("biuf").find(array.dtype().kind()) != std::string_view::npos;
  const DType dtype =
      wanted && is_numeric ? *wanted : supported("tensor", holding_dtype(array), array);
  if (obstacle_in(array, dtype)) array = array.attr("astype")(numpy_dtype(dtype), "order"_a = "C");
  return copy_of(borrow(array, dtype));
}

void bind_numpy(const Api& api) {
  api.function("from_numpy", from_numpy, "ndarray"_a, "A tensor that shares the array's memory.");
  api.function("can_share", [](py::handle object) {
    if (!is_array(object)) return false;
    const auto array = py::reinterpret_borrow<py::array>(object);
    const std::optional<DType> dtype = matching_dtype(array);
    return dtype && !obstacle_in(array, *dtype);
  });
  api.method(
      "numpy",
      [](const Tensor& x, bool force) {
        return to_numpy(force ? moved(x, Device::Cpu).alias() : x);
      },
      "self"_a, py::kw_only(), "force"_a = false, "An array that shares the tensor's memory.");
}

}  // namespace qg::bindings
