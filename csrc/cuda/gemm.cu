// Matrix products with the bias and activation fused. A block computes one tile over one part of
// k. Where k is split, the block that arrives last adds the parts in order, so the result is
// repeatable and there is no second launch.
#include "cuda/backend.h"
#include "cuda/cublas.h"
#include "cuda/gemm_cores.cuh"
#include "cuda/kernels.h"

namespace qg::cuda {
namespace {

struct GemmLaunch {
  GemmArgs args;
  int64_t tiles_down, tiles_across, part_depth;
  int parts;
  void* partials;  // [tile, part, row, column]
  int* arrivals;
};

template <class T>
__device__ __noinline__ T smoothly_activated(FormulaId activation, T x) {
  return activation == id_of<formula::Sigmoid> ? formula::Sigmoid::value(x, Options<T>{})
                                               : formula::Tanh::value(x, Options<T>{});
}

template <class T>
QG_DEVICE T completed(const GemmArgs& args, int64_t column, T sum) {
  if (args.bias) sum += static_cast<const T*>(args.bias)[column];
  if (args.activation == id_of<formula::Relu>) return formula::Relu::value(sum, Options<T>{});
  if constexpr (std::is_floating_point_v<T>) {
    if (args.activation != kNoActivation) return smoothly_activated(args.activation, sum);
  }
  return sum;
}

// Carries slabs of one operand from global to shared memory by way of registers, so that the next
// is in flight while this one is multiplied. Neighbouring threads read neighbouring addresses.
template <class T, int width>
class SlabLoader {
 public:
  // The operand has `extent` rows or columns from `first` on, which lie `stride` apart.
  QG_DEVICE SlabLoader(const T* first, int64_t extent, int64_t stride, int64_t k_stride) {
    const bool along_k = k_stride == 1;
    line_ = along_k ? thread_in_block() / kSlabDepth : thread_in_block() % width;
    k_ = along_k ? thread_in_block() % kSlabDepth : thread_in_block() / width;
    line_step_ = along_k ? kBlock / kSlabDepth : 0;
    k_step_ = along_k ? 0 : kBlock / width;
    lines_ = static_cast<int>(at_most<int64_t>(extent, width));
    next_ = first + line_ * stride + k_ * k_stride;
    step_ = line_step_ * stride + k_step_ * k_stride;
    slab_step_ = kSlabDepth * k_stride;
  }

  QG_DEVICE void fetch(int64_t depth_left) {
    const int depth = static_cast<int>(at_most<int64_t>(depth_left, kSlabDepth));
    const T* source = next_;
#pragma unroll
    for (int i = 0; i < count; ++i, source += step_)
      values_[i] = line_ + i * line_step_ < lines_ && k_ + i * k_step_ < depth ? *source : T{};
    next_ += slab_step_;
  }

  QG_DEVICE void deliver(Slab<T, width>& slab) const {
#pragma unroll
    for (int i = 0; i < count; ++i) slab[k_ + i * k_step_][line_ + i * line_step_] = values_[i];
  }

 private:
  static constexpr int count = width * kSlabDepth / kBlock;
  const T* next_;
  int64_t step_, slab_step_;
  int line_, k_, line_step_, k_step_, lines_;
  T values_[count];
};

template <class Core, class T = typename Core::Element>
struct Slabs {
  Slab<T, Core::rows> a[2];
  Slab<T, Core::columns> b[2];
};

// Whether this block is the last of the tile's to have written its part.
QG_DEVICE bool arrives_last(int* arrivals, int parts) {
  __threadfence();
  __syncthreads();  // the whole part is written before other blocks hear of it
  const bool is_last = thread_in_block() == 0 && atomicAdd(arrivals, 1) == parts - 1;
  if (is_last) {
    *arrivals = 0;
    __threadfence();
  }
  return __syncthreads_or(is_last);
}

template <class Core>
QG_KERNEL gemm_kernel(const __grid_constant__ GemmLaunch launch) {
  using T = typename Core::Element;
  const GemmArgs& args = launch.args;
  const unsigned tile = blockIdx.x / launch.parts, part = blockIdx.x % launch.parts;
  const int64_t strip = tile / launch.tiles_across, batch = strip / launch.tiles_down;
  const int64_t top = strip % launch.tiles_down * Core::rows,
                left = tile % launch.tiles_across * Core::columns;
  const int64_t front = part * launch.part_depth;
  const auto corner = [&](const MatrixOperand& matrix, int64_t row, int64_t column) {
    return static_cast<const T*>(matrix.data) + batch * matrix.batch_stride +
           row * matrix.row_stride + column * matrix.column_stride;
  };
  SlabLoader<T, Core::rows> a(corner(args.a, top, front), args.m - top, args.a.row_stride,
                              args.a.column_stride);
  SlabLoader<T, Core::columns> b(corner(args.b, front, left), args.n - left, args.b.column_stride,
                                 args.b.row_stride);

  // With two buffers, one barrier a slab is enough.
  Slabs<Core>& slabs = *reinterpret_cast<Slabs<Core>*>(shared_memory);
  Core core;
  int64_t depth_left = at_most(launch.part_depth, args.k - front);
  a.fetch(depth_left);
  b.fetch(depth_left);
  for (int buffer = 0; depth_left > 0; buffer ^= 1) {
    a.deliver(slabs.a[buffer]);
    b.deliver(slabs.b[buffer]);
    __syncthreads();
    depth_left -= kSlabDepth;
    a.fetch(depth_left);
    b.fetch(depth_left);
    core.add_slab(slabs.a[buffer], slabs.b[buffer]);
  }
  if constexpr (Core::result_bytes > 0) __syncthreads();

  const int rows = static_cast<int>(at_most<int64_t>(args.m - top, Core::rows));
  const int columns = static_cast<int>(at_most<int64_t>(args.n - left, Core::columns));
  T* const c = static_cast<T*>(args.c) + (batch * args.m + top) * args.n + left;
  constexpr int size = Core::rows * Core::columns;
  T* const partials = static_cast<T*>(launch.partials) + int64_t{tile} * launch.parts * size;
  core.for_results([&](int i, int j, T sum) {
    if (i >= rows || j >= columns) return;
    if (launch.parts == 1) {
      c[i * args.n + j] = completed(args, left + j, sum);
    } else {
      partials[part * size + i * Core::columns + j] = sum;
    }
  });
  if (launch.parts == 1 || !arrives_last(launch.arrivals + tile, launch.parts)) return;
  for (int at = thread_in_block(); at < rows * Core::columns; at += kBlock) {
    const int i = at / Core::columns, j = at % Core::columns;
    if (j >= columns) continue;
    // Other blocks wrote these, so they are read past this multiprocessor's own cache.
    T sum = 0;
#pragma unroll 8
    for (int p = 0; p < launch.parts; ++p) sum += __ldcg(partials + p * size + at);
    c[i * args.n + j] = completed(args, left + j, sum);
  }
}

template <class Core>
int64_t tile_count(const GemmArgs& args) {
  return args.batch * ceil_div(args.m, Core::rows) * ceil_div(args.n, Core::columns);
}

// Splits k until there are two blocks for each multiprocessor, or the parts get too thin.
template <class Core>
void multiply_with(const GemmArgs& args) {
  constexpr int64_t kMinPartDepth = 64, kMaxParts = 64;
  const int64_t tiles = tile_count<Core>(args);
  const int64_t wanted = tiles > kArrivalCounters ? 1 : 2 * context().multiprocessors / tiles;
  const int64_t most = std::clamp<int64_t>(at_most(wanted, args.k / kMinPartDepth), 1, kMaxParts);
  const int64_t part_depth = ceil_div(args.k, most * kSlabDepth) * kSlabDepth,
                parts = ceil_div(args.k, part_depth);
  const Workspace partials(
      parts > 1 ? tiles * parts * Core::rows * Core::columns * sizeof(typename Core::Element) : 0);
  run(gemm_kernel<Core>, tiles * parts, std::max(sizeof(Slabs<Core>), Core::result_bytes),
      GemmLaunch{args, ceil_div(args.m, Core::rows), ceil_div(args.n, Core::columns), part_depth,
                 static_cast<int>(parts), partials.as<void>(), context().arrivals});
}

// Whether a core's tiles are mostly full, and many enough to occupy the GPU.
template <class Core>
bool suits(const GemmArgs& args) {
  return 2 * args.m > Core::rows && 2 * args.n > Core::columns &&
         tile_count<Core>(args) >= context().multiprocessors;
}

template <class T>
void multiply(const GemmArgs& args) {
  if constexpr (std::is_same_v<T, float>) {
    if (settings.allow_tf32 && args.m > 16 && args.n > 16)
      return suits<TensorCore<2>>(args) ? multiply_with<TensorCore<2>>(args)
                                        : multiply_with<TensorCore<1>>(args);
    if (suits<ScalarCore<T, 8, 8>>(args)) return multiply_with<ScalarCore<T, 8, 8>>(args);
    if (args.m <= 16 && args.n <= 16) return multiply_with<ScalarCore<T, 1, 1>>(args);
    if (args.m <= 16) return multiply_with<ScalarCore<T, 1, 4>>(args);
    if (args.n <= 16) return multiply_with<ScalarCore<T, 4, 1>>(args);
  }
  if constexpr (std::is_floating_point_v<T>) {
    if (suits<ScalarCore<T, 4, 4>>(args)) return multiply_with<ScalarCore<T, 4, 4>>(args);
  }
  multiply_with<ScalarCore<T, 2, 2>>(args);
}

template <class T>
struct Completion {
  QG_DEVICE void operator()(int64_t pack) const {
    const auto [column, offset, available] = RowPack<T>(pack, args.n);
    T* const first = static_cast<T*>(args.c) + offset;
    Pack<T> results = load_pack(first, available);
#pragma unroll
    for (int i = 0; i < Pack<T>::size; ++i)
      if (i < available) results.values[i] = completed(args, column + i, results.values[i]);
    store_pack(first, available, results);
  }
  GemmArgs args;
};

}  // namespace

void gemm(const GemmArgs& args) {
  if (!try_cublas(args)) return with_number_type(args.dtype, [&]<class T>() { multiply<T>(args); });
  if (!args.bias && args.activation == kNoActivation) return;
  with_float_type(args.dtype, [&]<class T>() {
    for_each(args.batch * args.m * RowPack<T>::per_row(args.n), Completion<T>{args});
  });
}

}  // namespace qg::cuda
