// Elementwise formulas. A thread handles one pack of a row, with one 16-byte access for each
// operand that is laid out for it.
#pragma once

#include "cuda/grid.cuh"

namespace qg::cuda {

struct MapLaunch {
  MapArgs args;
  int64_t packs_per_row, packs;
  const int* fault_pending;  // null if it makes no difference
};

template <class T>
QG_DEVICE T load_as(const void* data, DType dtype, int64_t at) {
  if (dtype == DType::Float32) return converted<T>(static_cast<const float*>(data)[at]);
  if (dtype == DType::Float64) return converted<T>(static_cast<const double*>(data)[at]);
  if (dtype == DType::Int64) return converted<T>(static_cast<const int64_t*>(data)[at]);
  if (dtype == DType::Int32) return converted<T>(static_cast<const int32_t*>(data)[at]);
  return converted<T>(static_cast<const uint8_t*>(data)[at]);
}

template <class T>
QG_DEVICE void store_as(void* data, DType dtype, int64_t at, T value) {
  if (dtype == DType::Float32) static_cast<float*>(data)[at] = converted<float>(value);
  if (dtype == DType::Float64) static_cast<double*>(data)[at] = converted<double>(value);
  if (dtype == DType::Int64) static_cast<int64_t*>(data)[at] = converted<int64_t>(value);
  if (dtype == DType::Int32) static_cast<int32_t*>(data)[at] = converted<int32_t>(value);
  if (dtype == DType::UInt8) static_cast<uint8_t*>(data)[at] = converted<uint8_t>(value);
  if (dtype == DType::Bool) static_cast<bool*>(data)[at] = converted<bool>(value);
}

// The general cases stay out of line: inlined into every formula they would take minutes to build.
template <class T>
__device__ __noinline__ Pack<T> gather_pack(const void* data, DType dtype, int64_t at,
                                            int64_t stride, int count) {
  Pack<T> pack;
#pragma unroll
  for (int i = 0; i < Pack<T>::size; ++i)
    pack.values[i] = i < count ? load_as<T>(data, dtype, at + i * stride) : T{};
  return pack;
}

template <class T>
__device__ __noinline__ void scatter_pack(void* data, DType dtype, int64_t at, int64_t stride,
                                          int count, Pack<T> pack) {
#pragma unroll
  for (int i = 0; i < Pack<T>::size; ++i)
    if (i < count) store_as(data, dtype, at + i * stride, pack.values[i]);
}

template <class T>
QG_DEVICE bool is_plain(const MapOperand& operand, int64_t at, int last, int count) {
  return operand.dtype == dtype_of<T> && operand.strides[last] == 1 &&
         is_whole_pack(static_cast<const T*>(operand.data) + at, count);
}

template <class T>
QG_DEVICE Pack<T> load_operand(const MapOperand& input, int64_t at, int last, int count) {
  if (input.data && is_plain<T>(input, at, last, count))
    return *reinterpret_cast<const Pack<T>*>(static_cast<const T*>(input.data) + at);
  if (input.data) return gather_pack<T>(input.data, input.dtype, at, input.strides[last], count);
  return pack_of(input.constant.as<T>());
}

template <class F, Part part, class T, int... k>
QG_KERNEL map_kernel(const __grid_constant__ MapLaunch launch) {
  const MapArgs& args = launch.args;
  const bool faulted = launch.fault_pending && *launch.fault_pending;
  if (thread_in_grid() >= launch.packs || (faulted && args.on_fault == OnFault::Skip)) return;
  const int last = args.ndim - 1;
  int64_t row = last > 0 ? thread_in_grid() / launch.packs_per_row : 0;
  const int64_t column = (thread_in_grid() - row * launch.packs_per_row) * Pack<T>::size;
  const int count = static_cast<int>(at_most<int64_t>(args.sizes[last] - column, Pack<T>::size));
  int64_t out_at = column * args.out.strides[last],
          at[] = {column * args.inputs[k].strides[last]...};
#pragma unroll 1
  for (int d = last - 1; d >= 0; --d) {
    const int64_t rest = d > 0 ? row / args.sizes[d] : 0, index = row - rest * args.sizes[d];
    out_at += index * args.out.strides[d];
    ((at[k] += index * args.inputs[k].strides[d]), ...);
    row = rest;
  }

  const Pack<T> inputs[] = {load_operand<T>(args.inputs[k], at[k], last, count)...};
  const Options<T> options = {args.alpha.as<T>(), args.beta.as<T>()};
  Pack<T> result;
#pragma unroll
  for (int i = 0; i < Pack<T>::size; ++i)
    result.values[i] = evaluate<F, part>(options, inputs[k].values[i]...);
  if (faulted) result = pack_of(T{});
  if (is_plain<T>(args.out, out_at, last, count)) {
    store_whole_pack(static_cast<T*>(args.out.data) + out_at, result);
  } else {
    scatter_pack(args.out.data, args.out.dtype, out_at, args.out.strides[last], count, result);
  }
}

using MapKernel = void (*)(MapLaunch);

template <class F, Part part, class T, int... k>
MapKernel kernel_with_inputs(std::integer_sequence<int, k...>) {
  if constexpr (has_kernel<F, part, T>()) {
    return map_kernel<F, part, T, k...>;
  } else {
    return nullptr;
  }
}

template <Part part, class T, class... F>
MapKernel kernel_for(FormulaId formula, FormulaList<F...>) {
  static const MapKernel kernels[] = {
      kernel_with_inputs<F, part, T>(std::make_integer_sequence<int, kInputCount<F, part>>())...};
  return kernels[static_cast<int>(formula)];
}

template <class T>
void map_as(const MapArgs& args) {
  const formula::List all;
  const MapKernel kernel = args.part == Part::Value ? kernel_for<Part::Value, T>(args.formula, all)
                           : args.part == Part::GradA
                               ? kernel_for<Part::GradA, T>(args.formula, all)
                               : kernel_for<Part::GradB, T>(args.formula, all);
  const int64_t columns = args.sizes[args.ndim - 1],
                packs_per_row = ceil_div(columns, Pack<T>::size);
  const int64_t packs = args.count / columns * packs_per_row;
  run(kernel, ceil_div(packs, kBlock), 0,
      MapLaunch{args, packs_per_row, packs,
                args.on_fault != OnFault::Run ? context().fault_pending : nullptr});
}

// Double precision is the slowest to compile, so it has a file to itself.
extern template void map_as<double>(const MapArgs& args);

}  // namespace qg::cuda
