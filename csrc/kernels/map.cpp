#include "kernels/map.h"

#include "kernels/launch.h"
#include "kernels/transfer.h"

namespace qg {
namespace {

// Reading an element just before writing that same element is safe; any other overlap is not.
bool is_clobbered(const Tensor& input, const Tensor& out) {
  if (input->storage != out->storage && !input->storage->lender && !out->storage->lender)
    return false;
  if (!may_overlap(input, out)) return false;
  return input.data() != out.data() || input.dtype() != out.dtype() ||
         input.shape() != out.shape() || input.strides() != out.strides();
}

// The stride of `tensor` along dimension `dim` of the `ndim` that it is broadcast to.
int64_t broadcast_stride(const Tensor& tensor, int dim, int ndim) {
  if (!tensor) return 0;
  dim -= ndim - tensor.ndim();
  return dim < 0 || tensor.size(dim) == 1 ? 0 : tensor.stride(dim);
}

// Orders dimensions as the output lies in memory, and merges those that every operand allows.
void lay_out(MapArgs& args, const Tensor& out, const Tensor* const* inputs) {
  Shape order;
  for (int d = 0; d < out.ndim(); ++d) {
    if (out.size(d) == 1) continue;
    int place = order.size();
    while (place > 0 && out.stride(static_cast<int>(order[place - 1])) < out.stride(d)) --place;
    place == order.size() ? order.push_back(d) : order.insert(place, d);
  }
  args.ndim = 0;
  for (const int64_t entry : order) {
    const int d = static_cast<int>(entry), previous = args.ndim - 1;
    int64_t strides[kMaxMapInputs];
    bool merges = previous >= 0 && args.out.strides[previous] == out.stride(d) * out.size(d);
    for (int k = 0; k < args.input_count; ++k) {
      strides[k] = broadcast_stride(*inputs[k], d, out.ndim());
      merges = merges && args.inputs[k].strides[previous] == strides[k] * out.size(d);
    }
    const int at = merges ? previous : args.ndim++;
    args.sizes[at] = (merges ? args.sizes[at] : 1) * out.size(d);
    args.out.strides[at] = out.stride(d);
    for (int k = 0; k < args.input_count; ++k) args.inputs[k].strides[at] = strides[k];
  }
  if (args.ndim > 0) return;
  args.ndim = 1;
  args.sizes[0] = args.out.strides[0] = 1;
  for (int k = 0; k < args.input_count; ++k) args.inputs[k].strides[0] = 1;
}

}  // namespace

void map_into(const Tensor& out, const Mapping& mapping, std::span<const Operand> inputs) {
  if (out.numel() == 0) return;
  MapArgs args;
  args.formula = mapping.formula;
  args.part = mapping.part;
  // Bools are computed as bytes; storing the result turns it back into 0 or 1.
  args.compute = promote(mapping.compute, DType::UInt8);
  args.alpha = mapping.alpha;
  args.beta = mapping.beta;
  args.count = out.numel();
  const bool updates_weights =
      out->storage->holds_weights && (inputs.size() > 1 || inputs[0].tensor);
  args.on_fault = mapping.on_fault.value_or(updates_weights ? OnFault::Skip : OnFault::Run);
  args.input_count = static_cast<int>(inputs.size());
  args.out.data = out.data();
  args.out.dtype = out.dtype();
  Tensor copies[kMaxMapInputs];
  const Tensor* tensors[kMaxMapInputs];
  for (int k = 0; k < args.input_count; ++k) {
    const Tensor& input = inputs[k].tensor;
    if (input && is_clobbered(input, out)) copies[k] = copy_of(input);
    tensors[k] = copies[k] ? &copies[k] : &input;
    args.inputs[k].data = tensors[k]->data();
    args.inputs[k].constant = inputs[k].number;
    args.inputs[k].dtype = promote(inputs[k].dtype(), DType::UInt8);
  }
  lay_out(args, out, tensors);
  launch(out.device(), args);
}

Tensor moved(Tensor source, Device device) {
  if (source.device() == device) return source;
  Tensor result = Tensor::empty(source.shape(), source.dtype(), device);
  transfer(result, packed(source));
  return result;
}

void copy_into(const Tensor& out, const Operand& source) {
  // By way of a new tensor, so that `out` is untouched if the GPU has an error to raise.
  if (source.tensor && source.tensor.device() != out.device())
    return copy_into(out, moved(source.tensor, out.device()));
  if (source.tensor) return map_into(out, {id_of<formula::Copy>, source.dtype()}, source);
  const bool to_bool = out.dtype() == DType::Bool;
  map_into(out, {id_of<formula::Copy>, out.dtype()},
           to_bool ? Scalar(source.number.as<bool>()) : source.number);
}

Tensor copy_of(const Tensor& source, DType dtype) {
  Tensor result = source.new_empty(source.shape(), dtype);
  copy_into(result, source);
  return result;
}

Tensor copy_of(const Tensor& source) { return copy_of(source, source.dtype()); }

Tensor packed(const Tensor& source, DType dtype) {
  if (!source || (source.is_contiguous() && source.dtype() == dtype)) return source;
  return copy_of(source, dtype);
}

Tensor packed(const Tensor& source) { return source ? packed(source, source.dtype()) : source; }

Tensor filled(const Shape& shape, Scalar value, DType dtype, Device device) {
  Tensor result = Tensor::empty(shape, dtype, device);
  copy_into(result, value);
  return result;
}

Tensor zeros_shaped(const Shape& shape, const Tensor& like) {
  return filled(shape, 0, like.dtype(), like.device());
}

}  // namespace qg
