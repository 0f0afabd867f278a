#include "ops/checks.h"

#include "core/error.h"
#include "kernels/launch.h"

namespace qg {
namespace {

void check_values(const char* op, const char* what, Requirement requirement, const Tensor& values,
                  int64_t size = 0, int64_t ignored = 0) {
  if (values.numel() == 0) return;
  launch(values.device(), CheckArgs{op, what, requirement, values.dtype(), values.numel(),
                                    values.data(), size, ignored});
}

}  // namespace

bool fits(Scalar number, DType dtype) {
  if (category(dtype) != 1) return true;
  const double value = number.as<double>();
  if (dtype == DType::Int64)
    return !is_floating(number.dtype()) || (value >= -0x1p63 && value < 0x1p63);
  return dtype == DType::UInt8 ? value > -1 && value < 256 : value >= -0x1p31 && value < 0x1p31;
}

void check_fits(const char* op, Scalar number, DType dtype) {
  if (!fits(number, dtype))
    fail(op, "the value ", number.as<double>(), " cannot be converted to ", dtype,
         " without overflow");
}

void check_alike(const char* op, const char* what, const Tensor& tensor, const Tensor& input) {
  require_same_device(op, input, tensor);
  if (tensor && tensor.dtype() != input.dtype())
    fail(op, "the input is ", input.dtype(), " but the ", what, " is ", tensor.dtype(),
         "; convert one of them, for example with .float()");
}

void check_vector(const char* op, const char* what, const Tensor& tensor, int64_t length,
                  const Tensor& input) {
  check_alike(op, what, tensor, input);
  if (tensor && (tensor.ndim() != 1 || tensor.size(0) != length))
    fail(op, "expected ", what, " of shape ", Shape{length}, " for input of shape ", input.shape(),
         ", got ", tensor.shape());
}

void check_labels(const char* op, const char* what, const Tensor& labels, int64_t count,
                  std::optional<int64_t> ignored) {
  if (count == 0 && !ignored) return check_indices(op, labels, 0);
  check_values(op, what, Requirement::Label, labels, count, ignored.value_or(0));
}

void check_indices(const char* op, const Tensor& indices, int64_t size) {
  check_values(op, "index", Requirement::Index, indices, size);
}

void check_probabilities(const char* op, const char* what, const Tensor& values) {
  check_values(op, what, Requirement::Probability, values);
}

void check_divisor(const char* op, const Operand& divisor) {
  const Tensor values = divisor.tensor ? packed(divisor.tensor)
                                       : filled({}, divisor.number, DType::Int64, Device::Cpu);
  check_values(op, "divisor", Requirement::NonZero, values);
}

}  // namespace qg
