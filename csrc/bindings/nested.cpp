#include "bindings/nested.h"

#include "bindings/arguments.h"
#include "bindings/numpy.h"
#include "core/error.h"
#include "ops/checks.h"
#include "ops/create.h"

namespace qg::bindings {
namespace {

// Gathers the leaves in order, and checks that they form a box.
class Flattener {
 public:
  explicit Flattener(std::optional<DType> wanted) : wanted_(wanted) {}

  void visit(py::handle object, int depth) {
    if (const Tensor* tensor = tensor_in(object)) {
      // As in PyTorch, a list of one-element tensors is a list of numbers.
      return tensor->numel() == 1 ? add(item(*tensor), tensor->dtype(), depth)
                                  : add(*tensor, depth);
    }
    if (PyFloat_CheckExact(object.ptr()) || PyLong_Check(object.ptr())) {
      const Scalar number = *scalar_from(object);
      return add(number, number.default_dtype(), depth);
    }
    if (!PyList_Check(object.ptr()) && !PyTuple_Check(object.ptr())) {
      if (py::hasattr(object, "__array__")) return add(copy_of_array(object, wanted_), depth);
      if (const std::optional<Scalar> number = scalar_from(object))
        return add(*number, number->default_dtype(), depth);
      if (!PySequence_Check(object.ptr()) || PyUnicode_Check(object.ptr()) ||
          PyBytes_Check(object.ptr()))
        fail<TypeError>("tensor", "expected numbers, got ", type_name(object));
    }
    const py::tuple entries = py::reinterpret_borrow<py::object>(object);
    expect_size(depth, static_cast<int64_t>(entries.size()));
    for (const py::handle entry : entries) visit(entry, depth + 1);
  }

  Tensor finish() const {
    const DType dtype = wanted_.value_or(inferred_.value_or(DType::Float32));
    const Tensor out = Tensor::empty(shape_, dtype, Device::Cpu);
    int64_t position = 0;
    size_t taken = 0;
    const auto write_numbers = [&](size_t end) {
      with_type(dtype, [&]<class T>() {
        for (; taken < end; ++taken) {
          check_fits("tensor", numbers_[taken], dtype);
          out.data<T>()[position++] = numbers_[taken].as<T>();
        }
      });
    };
    for (const auto& [numbers_before, block] : blocks_) {
      write_numbers(numbers_before);
      copy_into(out.alias(block.shape(), contiguous_strides(block.shape()), position), block);
      position += block.numel();
    }
    write_numbers(numbers_.size());
    return out;
  }

 private:
  void expect_size(int depth, int64_t size) {
    if (depth == shape_.size() && !inferred_) shape_.push_back(size);
    if (depth >= shape_.size())
      fail<ValueError>("tensor", "expected a number at depth ", depth, ", got a sequence");
    if (shape_[depth] != size)
      fail<ValueError>("tensor", "expected a sequence of length ", shape_[depth], " at dimension ",
                       depth, ", got length ", size);
  }

  void expect_leaf(DType dtype, int depth) {
    if (depth != shape_.size())
      fail<ValueError>("tensor", "expected a sequence of length ", shape_[depth], " at dimension ",
                       depth, ", got a number");
    inferred_ = promote(inferred_.value_or(dtype), dtype);
  }

  void add(Scalar number, DType dtype, int depth) {
    expect_leaf(dtype, depth);
    numbers_.push_back(number);
  }

  void add(Tensor block, int depth) {
    for (const int64_t size : block.shape()) expect_size(depth++, size);
    expect_leaf(block.dtype(), depth);
    blocks_.emplace_back(numbers_.size(), std::move(block));
  }

  const std::optional<DType> wanted_;
  std::optional<DType> inferred_;
  Shape shape_;
  std::vector<Scalar> numbers_;
  std::vector<std::pair<size_t, Tensor>> blocks_;  // each after that many numbers
};

}  // namespace

Tensor tensor_from_data(py::handle data, std::optional<DType> dtype) {
  if (const Tensor* tensor = tensor_in(data))
    return copy_of(*tensor, dtype.value_or(tensor->dtype()));
  if (is_array(data)) return copy_of_array(data, dtype);
  Flattener flattener(dtype);
  flattener.visit(data, 0);
  return flattener.finish();
}

}  // namespace qg::bindings
