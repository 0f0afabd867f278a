// One kernel for every reduction along the middle of [outer, length, inner].
//
// An Op has an Accumulator type, `identity()`, `load(offset, position, column)`, `combine(a, b)`
// and `finish(result, total)`. Teams and chunks depend on the shape alone and there are no
// atomics, so results are repeatable.
#pragma once

#include "cuda/grid.cuh"

namespace qg::cuda {

template <class Op>
struct ReduceLaunch {
  using A = typename Op::Accumulator;
  Op op;
  Axis axis;
  int width;  // neighbouring threads take neighbouring columns
  int team;   // threads that share a result
  int64_t strips, chunks, chunk_length;
  const A* partials_in;  // in a second pass, in place of `load`
  A* partials_out;       // in a first pass, in place of `finish`
};

template <class Op>
QG_KERNEL reduce_kernel(const __grid_constant__ ReduceLaunch<Op> r) {
  using A = typename Op::Accumulator;
  const int member = thread_in_block() / r.width % r.team;
  const int64_t task = thread_in_grid() / (r.width * r.team), piece = task / r.strips;
  const int64_t column = task % r.strips * r.width + thread_in_block() % r.width;
  const int64_t outer = piece / r.chunks, begin = piece % r.chunks * r.chunk_length;
  const bool active = outer < r.axis.outer && column < r.axis.inner;
  const int64_t end = active ? at_most(begin + r.chunk_length, r.axis.length) : 0;
  const int64_t start = outer * r.axis.length * r.axis.inner + column;

  A total = r.op.identity();
  if (r.partials_in) {
    for (int64_t i = begin + member; i < end; i += r.team)
      total = r.op.combine(total, r.partials_in[start + i * r.axis.inner]);
  } else {
#pragma unroll 8
    for (int64_t i = begin + member; i < end; i += r.team)
      total = r.op.combine(total, r.op.load(start + i * r.axis.inner, i, column));
  }
  total = across_team(total, r.width, r.team, [&](A a, A b) { return r.op.combine(a, b); });
  if (!active || member != 0) return;
  if (r.partials_out) {
    r.partials_out[piece * r.axis.inner + column] = total;
  } else {
    r.op.finish(piece * r.axis.inner + column, total);
  }
}

template <class Op>
void reduce_axis(const Axis& axis, const Op& op,
                 const typename Op::Accumulator* partials = nullptr) {
  using A = typename Op::Accumulator;
  // A second launch pays only for long work that would otherwise leave a large GPU mostly idle.
  constexpr int64_t kMinLoads = 4, kLoadsPerChunk = 32, kEnoughBlocks = 2048;
  const int width = power_of_two_for(axis.inner, kWarp);
  const int64_t strips = ceil_div(axis.inner, width), teams = axis.outer * strips;
  // With results enough to fill the GPU, a team of one warp spends the least on combining.
  const int most_threads = teams * kWarp >= kEnoughBlocks * kBlock ? kWarp : kBlock;
  const int team = power_of_two_for(axis.length / kMinLoads, most_threads / width);
  const int64_t most_chunks = at_most(axis.length / (team * kLoadsPerChunk), kEnoughBlocks / teams);
  const int64_t chunks = partials || most_chunks < 4 ? 1 : most_chunks;
  const Workspace results(chunks > 1 ? axis.outer * chunks * axis.inner * sizeof(A) : 0);
  run(reduce_kernel<Op>, ceil_div(teams * chunks, kBlock / (width * team)), kTeamBytes<A>,
      ReduceLaunch<Op>{op, axis, width, team, strips, chunks, ceil_div(axis.length, chunks),
                       partials, results.as<A>()});
  if (chunks > 1) reduce_axis({axis.outer, chunks, axis.inner}, op, results.as<A>());
}

// For Ops that add up two things at once.
struct TwoSums {
  struct Accumulator {
    double first, second;
  };
  QG_DEVICE Accumulator identity() const { return {0, 0}; }
  QG_DEVICE Accumulator combine(Accumulator a, Accumulator b) const {
    return {a.first + b.first, a.second + b.second};
  }
};

}  // namespace qg::cuda
