// Kernels that select, place and validate by position.
#include "cuda/grid.cuh"
#include "cuda/kernels.h"

namespace qg::cuda {
namespace {

// A thread moves one element, or one Pack where T is one. An index out of range selects nothing:
// its error is raised at the next read.
template <class T, Transfer transfer, int width = 1>
struct Move {
  QG_DEVICE void operator()(int64_t i) const {
    const int64_t slice = i * width / args.inner.count, outer = slice / args.count,
                  pick = slice - outer * args.count;
    T& packed = static_cast<T*>(args.packed)[i];
    if (!args.is_in_range(pick) || (fault_pending && *fault_pending)) {
      if constexpr (transfer == Transfer::Take) packed = T{};
      return;
    }
    const int64_t offset = args.outer.offset(outer) + args.offset(pick) +
                           args.inner.offset(i * width - slice * args.inner.count);
    T& indexed = static_cast<T*>(args.indexed)[offset / width];
    if constexpr (transfer == Transfer::Take) packed = indexed;
    if constexpr (transfer == Transfer::Put) indexed = packed;
    if constexpr (transfer == Transfer::Accumulate) atomicAdd(&indexed, packed);
  }

  IndexArgs args;
  const int* fault_pending;  // null unless `indexed` is weights
};

// Whether every slice is a contiguous run of aligned packs.
bool moves_packs(const IndexArgs& args, int width) {
  int64_t lengths = args.inner.count | (args.outer.count > 1 ? 1 : 0);
  for (int j = 0; j < args.index_count; ++j) lengths |= args.indices[j].stride;
  const uintptr_t addresses =
      reinterpret_cast<uintptr_t>(args.indexed) | reinterpret_cast<uintptr_t>(args.packed);
  return args.inner.ndim == 1 && args.inner.strides[0] == 1 && lengths % width == 0 &&
         addresses % 16 == 0;
}

template <class T>
struct Check {
  QG_DEVICE void operator()(int64_t i) const {
    const T value = static_cast<const T*>(args.values)[i];
    if (meets(args.requirement, value, args.size, args.ignored) || atomicExch(fault_pending, 1))
      return;
    fault->check = args;
    fault->value = Scalar(value);
    fault->raised = true;
  }

  CheckArgs args;
  Fault* fault;
  int* fault_pending;
};

struct Iota {
  QG_DEVICE void operator()(int64_t i) const { out[i] = i; }
  int64_t* out;
};

// Each warp owns a segment of the mask. A first launch counts each segment's true elements; a
// second adds up the counts before its segment, and writes positions from there.
struct Compaction {
  QG_DEVICE void operator()(int64_t thread) const {
    const int64_t warp = thread / kWarp;
    const int lane = static_cast<int>(thread % kWarp);
    int64_t found = 0;
    if (writes) {
      for (int64_t earlier = lane; earlier < warp; earlier += kWarp) found += counts[earlier];
      found = across_team(found, 1, kWarp, [](int64_t a, int64_t b) { return a + b; });
    }
    for (int64_t start = warp * segment; start < at_most((warp + 1) * segment, args.count);
         start += kWarp) {
      const bool is_true = start + lane < args.count && args.mask[start + lane];
      const unsigned votes = __ballot_sync(kWholeWarp, is_true);
      const int64_t place = found + __popc(votes & ((1u << lane) - 1));
      if (writes && is_true && place < args.capacity) args.positions[place] = start + lane;
      found += __popc(votes);
    }
    if (!writes && lane == 0) counts[warp] = found;
  }

  NonzeroArgs args;
  int64_t segment;  // a multiple of the warp's size
  int64_t* counts;
  bool writes;
};

}  // namespace

void index(const IndexArgs& args) {
  const int64_t count = args.outer.count * args.count * args.inner.count;
  const int* const fault_pending =
      args.on_fault == OnFault::Skip ? context().fault_pending : nullptr;
  if (args.transfer == Transfer::Accumulate)
    return with_float_type(args.dtype, [&]<class T>() {
      for_each(count, Move<T, Transfer::Accumulate>{args, fault_pending});
    });
  with_sized_type(args.dtype, [&]<class T>() {
    constexpr int width = Pack<T>::size;
    if (args.transfer == Transfer::Put)
      return for_each(count, Move<T, Transfer::Put>{args, fault_pending});
    if (moves_packs(args, width))
      return for_each(count / width, Move<Pack<T>, Transfer::Take, width>{args, nullptr});
    for_each(count, Move<T, Transfer::Take>{args, nullptr});
  });
}

void check(const CheckArgs& args) {
  with_number_type(args.dtype, [&]<class T>() {
    for_each(args.count, Check<T>{args, context().fault, context().fault_pending});
  });
}

void iota(const IotaArgs& args) { for_each(args.count, Iota{args.out}); }

void nonzero(const NonzeroArgs& args) {
  constexpr int64_t kMinSegment = 1024, kMaxWarps = 4096;
  const int64_t segment = at_least(ceil_div(args.count, kMaxWarps * kWarp) * kWarp, kMinSegment);
  const int64_t warps = ceil_div(args.count, segment);
  const Workspace counts(warps * sizeof(int64_t));
  if (warps > 1) for_each(warps * kWarp, Compaction{args, segment, counts.as<int64_t>(), false});
  for_each(warps * kWarp, Compaction{args, segment, counts.as<int64_t>(), true});
}

}  // namespace qg::cuda
