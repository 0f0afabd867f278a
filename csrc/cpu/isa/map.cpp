// Walks strided operands in tiles of their last two dimensions. An operand that is not a plain run
// of the compute type passes through a small buffer, so each formula needs only one loop.
#include "cpu/isa/convert.h"
#include "cpu/isa/kernels.h"
#include "cpu/isa/map_loops.h"
#include "cpu/isa/parallel.h"

namespace qg::cpu::QG_ISA {
namespace {

constexpr int64_t kTileElements = 1024;

class Tiling {
 public:
  explicit Tiling(const MapArgs& args)
      : args_(args),
        loop_(map_loop(args.formula, args.part, args.compute)),
        last_(args.ndim - 1),
        rows_(last_ > 0 ? args.sizes[last_ - 1] : 1),
        columns_(args.sizes[last_]) {
    const MapOperand& source = args.inputs[0];
    is_copy_ = args.formula == id_of<formula::Copy> && source.data && source.data != args.out.data;
    bool transposed = false, buffered = !is_plain(args.out);
    for (int k = 0; k < args.input_count; ++k) {
      const MapOperand& input = args.inputs[k];
      if (!input.data) continue;
      transposed |= last_ > 0 && input.strides[last_ - 1] == 1 && input.strides[last_] > 1;
      buffered |= input.strides[last_] != 0 && !is_plain(input);
    }
    // A transposed operand is read in squares, so that its cache lines are used whole.
    const int64_t widest = transposed ? greater(32, kTileElements / rows_) : kTileElements;
    tile_columns_ = lesser(columns_, widest);
    tile_rows_ =
        columns_ > widest / 4 && !transposed ? 1 : lesser(rows_, kTileElements / tile_columns_);
    joins_tiles_ = tile_rows_ == 1 && (!buffered || is_copy_);
    // Narrow tiles let threads part where other kernels part.
    if (joins_tiles_ && columns_ > kTileElements) tile_columns_ = 64;
    across_ = ceil_div(columns_, tile_columns_);
    down_ = ceil_div(rows_, tile_rows_);
  }

  int64_t tile_count() const { return args_.count / (rows_ * columns_) * down_ * across_; }

  void run(int64_t begin, int64_t end) const {
    while (begin < end) {
      const int64_t strip = begin / across_, step = begin % across_;
      const int64_t tiles = joins_tiles_ ? lesser(end - begin, across_ - step) : 1;
      const int64_t row = strip % down_ * tile_rows_, column = step * tile_columns_;
      run_tile({strip / down_, row, column, lesser(tile_rows_, rows_ - row),
                lesser(tiles * tile_columns_, columns_ - column)});
      begin += tiles;
    }
  }

 private:
  struct Tile {
    int64_t plane, row, column, rows, columns;
  };

  bool has_compute_type(DType dtype) const { return dtype == args_.compute; }
  bool is_plain(const MapOperand& operand) const {
    return has_compute_type(operand.dtype) && operand.strides[last_] == 1;
  }
  static bool has_step(const Block& block, const Tile& tile, int64_t step) {
    return block.column_stride == step &&
           (tile.rows == 1 || block.row_stride == step * tile.columns);
  }

  Block locate(const MapOperand& operand, const Tile& tile) const {
    const int64_t row_stride = last_ > 0 ? operand.strides[last_ - 1] : 0;
    int64_t offset = tile.row * row_stride + tile.column * operand.strides[last_];
    int64_t plane = tile.plane;
    for (int d = last_ - 2; d >= 0; plane /= args_.sizes[d--])
      offset += plane % args_.sizes[d] * operand.strides[d];
    return {static_cast<char*>(operand.data) + offset * itemsize(operand.dtype), operand.dtype,
            row_stride, operand.strides[last_]};
  }

  LoopInput stage(const MapOperand& input, const Tile& tile, void* buffer) const {
    if (!input.data) {
      with_number_type(args_.compute, [&]<class T>() {
        store(static_cast<T*>(buffer), splat(input.constant.as<T>()));
      });
      return {buffer, 0};
    }
    const Block block = locate(input, tile);
    if (has_compute_type(block.dtype) && has_step(block, tile, 1)) return {block.data, -1};
    const Block staged = {buffer, args_.compute, tile.columns, 1};
    if (has_step(block, tile, 0)) {
      convert(block, staged, 1, kVectorBytes / itemsize(args_.compute));
      return {buffer, 0};
    }
    convert(block, staged, tile.rows, tile.columns);
    return {buffer, -1};
  }

  void run_tile(const Tile& tile) const {
    const Block out = locate(args_.out, tile);
    if (is_copy_) return convert(locate(args_.inputs[0], tile), out, tile.rows, tile.columns);
    alignas(64) char buffers[kMaxMapInputs + 1][kTileElements * sizeof(double)];
    LoopInput inputs[kMaxMapInputs];
    for (int k = 0; k < args_.input_count; ++k)
      inputs[k] = stage(args_.inputs[k], tile, buffers[k]);
    const bool direct = has_compute_type(out.dtype) && has_step(out, tile, 1);
    void* const result = direct ? out.data : buffers[kMaxMapInputs];
    loop_(args_.alpha, args_.beta, inputs, result, tile.rows * tile.columns);
    if (!direct) convert({result, args_.compute, tile.columns, 1}, out, tile.rows, tile.columns);
  }

  const MapArgs args_;
  const MapLoop loop_;
  const int last_;
  const int64_t rows_, columns_;
  int64_t tile_rows_, tile_columns_, across_, down_;
  bool is_copy_;      // converts straight from the input to the output
  bool joins_tiles_;  // needs no buffer, so neighbours in a row run as one
};

}  // namespace

void map(const MapArgs& args) {
  const Tiling tiling(args);
  if (args.count <= kTileElements) return tiling.run(0, tiling.tile_count());
  // Formulas that need floats are the ones with divisions and series.
  static constexpr auto kIsCostly =
      formula::List::table([]<class F>() { return F::domain == Domain::Real; });
  const int64_t cycles = kIsCostly[static_cast<int>(args.formula)] ? args.count : args.count / 2;
  parallel_for(tiling.tile_count(), 1, cycles,
               [tiling](int64_t begin, int64_t end) { tiling.run(begin, end); });
}

}  // namespace qg::cpu::QG_ISA
