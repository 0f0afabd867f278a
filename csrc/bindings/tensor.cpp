// A tensor's attributes, and its conversions to Python values.
#include "autograd/variable.h"
#include "bindings/api.h"
#include "core/error.h"
#include "ops/copy.h"
#include "ops/create.h"

namespace qg::bindings {
namespace {

template <class T>
py::object to_list(const Tensor& x, const T* data, int dim) {
  if (dim == x.ndim())
    return to_python(x.dtype() == DType::Bool ? Scalar(*data != 0) : Scalar(*data));
  py::list result(x.size(dim));
  for (int64_t i = 0; i < x.size(dim); ++i)
    PyList_SET_ITEM(result.ptr(), i, to_list(x, data + i * x.stride(dim), dim + 1).release().ptr());
  return result;
}

int existing_dim(const char* op, const Tensor& x, int64_t dim) {
  if (x.ndim() == 0) fail<IndexError>(op, "a 0-d tensor has no dimension ", dim);
  return wrap_dim(op, dim, x.ndim());
}

void bind_attributes(const Api& api) {
  api.property("shape", [](const Tensor& x) { return to_size(x.shape()); });
  api.property("ndim", [](const Tensor& x) { return x.ndim(); });
  api.property("dtype", [](const Tensor& x) { return x.dtype(); });
  api.property("device", [](const Tensor& x) { return x.device(); });
  api.property("is_cuda", [](const Tensor& x) { return x.device() == Device::Cuda; });
  api.method("dim", [](const Tensor& x) { return x.ndim(); });
  api.method(
      "size",
      [](const Tensor& x, std::optional<int64_t> dim) {
        return dim ? py::int_(x.size(existing_dim("size", x, *dim))) : to_size(x.shape());
      },
      "self"_a, "dim"_a = py::none());
  api.method(
      "stride",
      [](const Tensor& x, std::optional<int64_t> dim) {
        return dim ? py::int_(x.stride(existing_dim("stride", x, *dim)))
                   : py::object(to_tuple(x.strides()));
      },
      "self"_a, "dim"_a = py::none());
  api.method("__len__", [](const Tensor& x) {
    if (x.ndim() == 0) fail<TypeError>("len", "a 0-d tensor has no length");
    return x.size(0);
  });
  api.function_and_method("numel", [](const Tensor& x) { return x.numel(); }, "input"_a);
  api.function_and_method(
      "is_floating_point", [](const Tensor& x) { return is_floating(x.dtype()); }, "input"_a);
  api.method("storage_offset", [](const Tensor& x) { return x->offset; });
  api.method("is_contiguous", [](const Tensor& x) { return x.is_contiguous(); });
  api.method("data_ptr", [](const Tensor& x) { return reinterpret_cast<intptr_t>(x.data()); });
  api.method("_storage_view", [](const Tensor& x) {
    return x.alias({static_cast<int64_t>(x->storage->bytes) / itemsize(x.dtype())}, {1}, 0);
  });
}

}  // namespace

void bind_tensor(const Api& api) {
  bind_attributes(api);
  api.function("set_result_types", set_result_types);
  api.function("make_subclass", [](py::handle type, const Tensor& data, bool requires_grad) {
    const Tensor tensor = data.alias();
    set_requires_grad(tensor, requires_grad);
    return to_python_as(type, tensor);
  });
  api.method("item", item);
  api.method("tolist", [](const Tensor& x) {
    // Making lists can run the garbage collector, and so any Python code.
    const Tensor held = moved(x, Device::Cpu).alias();
    return with_number_type(x.dtype(), [&]<class T>() { return to_list(held, held.data<T>(), 0); });
  });
  api.function_and_method("clone", clone, "input"_a);
  api.method("contiguous", contiguous);
  api.method("_to_dtype", to_dtype);
  api.method("_to_device", to_device);
  api.method(
      "copy_",
      [](const Tensor& x, const Operand& source, bool) { return assign("copy_", x, source); },
      "self"_a, "src"_a, "non_blocking"_a = false);
  api.method(
      "fill_",
      [](const Tensor& x, const Operand& value) {
        if (value.tensor && value.tensor.ndim() > 0)
          fail("fill_", "expected one value, got shape ", value.shape());
        return assign("fill_", x, value);
      },
      "self"_a, "value"_a);
  api.method("zero_", [](const Tensor& x) { return assign("zero_", x, 0); });
}

}  // namespace qg::bindings
