// Shares a product among threads.
//
// Every kernel gives thread t the t-th part of a tensor's memory, so that is where an operand is
// likely to be cached. A product is cut along whichever of m, n and k moves the least between
// cores: by rows for a large batch, and along the rows of the weights for a small one.
#include "cpu/float_mode.h"
#include "cpu/isa/gemm_method.h"
#include "cpu/isa/kernels.h"
#include "cpu/isa/map_loops.h"
#include "cpu/isa/parallel.h"

namespace qg::cpu::QG_ISA {
namespace {

// Elements that cross between two cores for each way of cutting. An operand that both need whole
// counts fully, and one cut across its layout counts half.
struct Traffic {
  Traffic(const GemmArgs& args, bool heeds_hints) {
    const int64_t a = heeds_hints && args.a.is_data ? 0 : args.m * args.k,
                  b = heeds_hints && args.b.is_data ? 0 : args.k * args.n;
    const int64_t c = args.m * args.n;
    const bool a_by_rows = args.a.column_stride == 1 && args.m > 1,
               b_by_rows = args.b.column_stride == 1 && args.n > 1;
    by_rows = (a_by_rows ? 0 : a / 2) + b;
    by_columns = a + (b_by_rows ? b / 2 : 0) + c / 2;
    by_depth = (a_by_rows ? a / 2 : 0) + (b_by_rows ? 0 : b / 2) + 3 * c / 2;
  }

  int64_t by_rows, by_columns, by_depth;
};

// Cutting k changes the order of the sums, so it is decided from the shape alone. It also gives a
// small result enough tasks, and keeps the rounding error of a very long sum small.
int64_t depth_parts(const GemmArgs& args) {
  constexpr int64_t kMaxPartialElements = 1 << 18, kMinWork = 1 << 17, kDepth = 512;
  const int64_t size = args.m * args.n;
  if (args.k < 64 || size > 2 * kMaxPartialElements || size * args.k < kMinWork) return 1;
  const Traffic traffic(args, false);
  const bool is_long_and_small = size <= 1024 && args.k >= 4 * kDepth;
  if (traffic.by_depth >= lesser(traffic.by_rows, traffic.by_columns) && !is_long_and_small)
    return 1;
  return 2 * greater(lesser(lesser(args.k / kDepth, kMaxPartialElements / size), 128) / 2, 1);
}

struct Grid {
  int64_t down, across;
};

// Minimises one block's cost: its arithmetic, and the operands that it has to fetch or pack.
template <class T>
Grid grid_for(const Product<T>& p, const Method<T>& method, const Traffic& traffic,
              int64_t blocks) {
  Grid best = {1, 1};
  double least = kInfinity;
  for (int64_t down = 1; down <= blocks; ++down) {
    if (blocks % down) continue;
    const int64_t across = blocks / down;
    const int64_t rows = round_up(ceil_div(p.m, down), method.row_grain());
    const int64_t columns = round_up(ceil_div(p.n, across), method.column_grain());
    const double share = static_cast<double>(lesser(rows, p.m) * lesser(columns, p.n)) /
                         static_cast<double>(p.m * p.n);
    const int64_t moved = (down - 1) * traffic.by_rows + (across - 1) * traffic.by_columns;
    const double cost =
        share * static_cast<double>(method.cycles()) + static_cast<double>(moved / blocks);
    if (cost < least) least = cost, best = {down, across};
  }
  return best;
}

// Applied by the thread that has just produced the results, while they are in its cache.
class Activation {
 public:
  explicit Activation(const GemmArgs& args)
      : loop_(args.activation == kNoActivation
                  ? nullptr
                  : map_loop(args.activation, Part::Value, args.dtype)) {}

  void apply(void* run, int64_t count) const {
    const LoopInput input = {run, -1};
    if (loop_) loop_(0, 0, &input, run, count);
  }

  template <class T>
  void apply(const Product<T>& block) const {
    if (block.n == block.c_row_stride) return apply(block.c, block.m * block.n);
    for (int64_t i = 0; loop_ && i < block.m; ++i) apply(block.c + i * block.c_row_stride, block.n);
  }

 private:
  MapLoop loop_;
};

template <class T>
void add_partials(Activation activation, T* c, const T* partials, int64_t size, int64_t stride,
                  int64_t count, bool threaded) {
  parallel_for(size, 16, threaded ? size * count / 2 : 0, [=](int64_t begin, int64_t end) {
    for (int64_t part = 0; part < count; ++part)
      for_spans<T>(begin, end, [&](auto at) QG_INLINE_LAMBDA {
        at.store(c, at.load(c) + at.load(partials + part * stride));
      });
    activation.apply(c + begin, end - begin);
  });
}

template <class T>
void multiply(const GemmArgs& args, const Product<T>& p, bool threaded) {
  const int64_t parts = depth_parts(args);
  Product<T> slab = p;
  if (parts > 1) slab.k = round_up(ceil_div(p.k, parts), 16);
  const Method<T> method(slab);
  const int64_t reading = (p.m * p.k + p.k * p.n + p.m * p.n) / 8;
  const int64_t cycles = greater(method.cycles() * parts, reading);
  const int threads = threaded ? threads_for(cycles) : 1;
  const Activation activation(args);
  if (threads == 1 && parts == 1) return method.run(p), activation.apply(p);

  // Very long products are cut finer than one block a thread, so that a slow core gets help.
  const int64_t blocks =
      ceil_div(threads, parts) * (threads > 1 ? lesser(1 + cycles / threads / 20'000'000, 4) : 1);
  const Grid grid = grid_for(slab, method, Traffic(args, true), blocks);
  const int64_t stride = round_up(p.m * p.n, 16);
  const Scratch partials((parts - 1) * stride * sizeof(T));
  parallel_tasks(threads, parts * blocks, [=, partials = partials.as<T>()](int64_t task) {
    const int64_t part = task / blocks, i = task % blocks / grid.across, j = task % grid.across;
    const int64_t top = cut(p.m, method.row_grain(), grid.down, i),
                  left = cut(p.n, method.column_grain(), grid.across, j);
    const int64_t front = cut(p.k, 16, parts, part);
    const Product<T> block = {cut(p.m, method.row_grain(), grid.down, i + 1) - top,
                              cut(p.n, method.column_grain(), grid.across, j + 1) - left,
                              cut(p.k, 16, parts, part + 1) - front,
                              p.a.from(top, front),
                              p.b.from(front, left),
                              p.bias && part == 0 ? p.bias + left : nullptr,
                              (part == 0 ? p.c : partials + (part - 1) * stride) + top * p.n + left,
                              p.n};
    if (block.m == 0 || block.n == 0) return;
    method.run(block);
    if (parts == 1) activation.apply(block);
  });
  if (parts > 1)
    add_partials(activation, p.c, partials.as<T>(), p.m * p.n, stride, parts - 1, threads > 1);
}

template <class T>
void multiply_integers(const Product<T>& p, bool threaded) {
  parallel_for(p.m, 1, threaded ? p.m * p.n * p.k : 0, [p](int64_t top, int64_t bottom) {
    for (int64_t i = top; i < bottom; ++i) {
      T* const row = p.c + i * p.n;
      for (int64_t j = 0; j < p.n; ++j) row[j] = p.bias ? p.bias[j] : 0;
      for (int64_t l = 0; l < p.k; ++l)
        for (int64_t j = 0; j < p.n; ++j) row[j] += *p.a.at(i, l) * *p.b.at(l, j);
    }
  });
}

template <class T>
void multiply_one(const GemmArgs& args, int64_t i, bool threaded) {
  const auto matrix = [i](const MatrixOperand& operand) {
    return Matrix<T>{static_cast<const T*>(operand.data) + i * operand.batch_stride,
                     operand.row_stride, operand.column_stride};
  };
  const Product<T> product = {args.m,
                              args.n,
                              args.k,
                              matrix(args.a),
                              matrix(args.b),
                              static_cast<const T*>(args.bias),
                              static_cast<T*>(args.c) + i * args.m * args.n,
                              args.n};
  if constexpr (std::is_floating_point_v<T>) {
    multiply(args, product, threaded);
  } else {
    multiply_integers(product, threaded);
  }
}

template <class T>
void multiply_batch(const GemmArgs& args) {
  if (args.batch == 1) return multiply_one<T>(args, 0, true);
  const int64_t cycles_each = 100 + args.m * ceil_div(args.n, kLanes<T>) * args.k / 2;
  const bool shares_batch = args.batch >= 4 * thread_count() || cycles_each < 10'000;
  parallel_for(args.batch, 1, shares_batch ? args.batch * cycles_each : 0,
               [=](int64_t begin, int64_t end) {
                 for (int64_t i = begin; i < end; ++i) multiply_one<T>(args, i, !shares_batch);
               });
}

}  // namespace

void gemm(const GemmArgs& args) {
  const FlushSubnormals flush;
  with_number_type(args.dtype, [&]<class T>() { multiply_batch<T>(args); });
}

}  // namespace qg::cpu::QG_ISA
