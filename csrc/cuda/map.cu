#include "cuda/map.cuh"

#include "cuda/kernels.h"

namespace qg::cuda {
namespace {

constexpr int kSquare = 32;

// target[plane, row, column] = source[plane, column, row]
struct Transposition {
  const void* source;
  void* target;
  int64_t rows, columns, squares_down, squares_across;
  int64_t source_plane_stride, source_column_stride, target_plane_stride, target_row_stride;
};

// Through shared memory, so that both the reads and the writes are consecutive.
template <class T>
QG_KERNEL transpose_kernel(const __grid_constant__ Transposition t) {
  T(*square)[kSquare + 1] = reinterpret_cast<T(*)[kSquare + 1]>(shared_memory);
  const int64_t strip = blockIdx.x / t.squares_across, plane = strip / t.squares_down;
  const int64_t top = strip % t.squares_down * kSquare,
                left = blockIdx.x % t.squares_across * kSquare;
  const int lane = thread_in_block() % kSquare, first = thread_in_block() / kSquare;
  const T* const source = static_cast<const T*>(t.source) + plane * t.source_plane_stride;
  T* const target = static_cast<T*>(t.target) + plane * t.target_plane_stride;
#pragma unroll
  for (int step = 0; step < kSquare; step += kBlock / kSquare) {
    const int j = first + step;
    if (left + j < t.columns && top + lane < t.rows)
      square[j][lane] = source[(left + j) * t.source_column_stride + top + lane];
  }
  __syncthreads();
#pragma unroll
  for (int step = 0; step < kSquare; step += kBlock / kSquare) {
    const int i = first + step;
    if (top + i < t.rows && left + lane < t.columns)
      target[(top + i) * t.target_row_stride + left + lane] = square[lane][i];
  }
}

bool try_transposition(const MapArgs& args) {
  const MapOperand &from = args.inputs[0], &to = args.out;
  const int last = args.ndim - 1;
  if (args.formula != id_of<formula::Copy> || !from.data || from.dtype != to.dtype ||
      args.on_fault != OnFault::Run)
    return false;
  if (last < 1 || last > 2 || from.strides[last - 1] != 1 || to.strides[last] != 1) return false;
  const int64_t rows = args.sizes[last - 1], columns = args.sizes[last];
  if (rows < 8 || columns < 8 || from.strides[last] == 0) return false;
  const Transposition t = {from.data,
                           to.data,
                           rows,
                           columns,
                           ceil_div(rows, kSquare),
                           ceil_div(columns, kSquare),
                           from.strides[0],
                           from.strides[last],
                           to.strides[0],
                           to.strides[last - 1]};
  const int64_t blocks = args.count / (rows * columns) * t.squares_down * t.squares_across;
  with_sized_type(to.dtype, [&]<class T>() {
    run(transpose_kernel<T>, blocks, kSquare * (kSquare + 1) * sizeof(T), t);
  });
  return true;
}

}  // namespace

// Narrower integers are computed as int64; storing the result wraps it as they would have.
void map(const MapArgs& args) {
  if (try_transposition(args)) return;
  if (args.compute == DType::Float32) return map_as<float>(args);
  if (args.compute == DType::Float64) return map_as<double>(args);
  map_as<int64_t>(args);
}

}  // namespace qg::cuda
