// One optimizer step over all parameters, in one launch. The list travels as the kernel's
// argument, and each block finds its own tensor in it.
#include "cuda/grid.cuh"
#include "cuda/kernels.h"

namespace qg::cuda {
namespace {

// Launching costs more with a larger argument, which may be 32,764 bytes at most.
constexpr int kShortList = 24, kLongList = 224;
constexpr int kBlockElements = 1024;

template <int capacity>
struct UpdateList {
  ParameterUpdate updates[capacity];
  int first_blocks[capacity];
  int count;
  const int* fault_pending;
};
static_assert(sizeof(UpdateList<kLongList>) <= 32764);

template <class T, class Rule, unsigned variant>
QG_DEVICE void update_block(const ParameterUpdate& update, int64_t start) {
  constexpr unsigned slots = Rule::slots(variant);
  const UpdateSettings<T> settings = settings_as<T>(update.settings);
#pragma unroll 1
  for (int done = 0; done < kBlockElements; done += kBlock * Pack<T>::size) {
    const int64_t at = start + done + thread_in_block() * Pack<T>::size,
                  available = update.count - at;
    if (available <= 0) return;
    T* const parameter = static_cast<T*>(update.parameter) + at;
    Pack<T> values = load_pack(parameter, available), states[kMaxUpdateStates] = {};
    const Pack<T> grads = load_pack(static_cast<const T*>(update.grad) + at, available);
#pragma unroll
    for (int s = 0; s < kMaxUpdateStates; ++s)
      if (slots >> s & 1) states[s] = load_pack(static_cast<T*>(update.state[s]) + at, available);
#pragma unroll
    for (int i = 0; i < Pack<T>::size; ++i) {
      T state[kMaxUpdateStates];
#pragma unroll
      for (int s = 0; s < kMaxUpdateStates; ++s) state[s] = states[s].values[i];
      values.values[i] = updated<Rule, variant>(values.values[i], grads.values[i], state, settings);
#pragma unroll
      for (int s = 0; s < kMaxUpdateStates; ++s) states[s].values[i] = state[s];
    }
    store_pack(parameter, available, values);
#pragma unroll
    for (int s = 0; s < kMaxUpdateStates; ++s)
      if (slots >> s & 1) store_pack(static_cast<T*>(update.state[s]) + at, available, states[s]);
  }
}

template <class Rule, unsigned variant = 0>
QG_DEVICE void update_variant(const ParameterUpdate& update, int64_t start) {
  if constexpr (variant + 1 < Rule::variants) {
    if (update.variant != variant) return update_variant<Rule, variant + 1>(update, start);
  }
  update.dtype == DType::Float32 ? update_block<float, Rule, variant>(update, start)
                                 : update_block<double, Rule, variant>(update, start);
}

template <class Rule, int capacity>
QG_KERNEL update_kernel(const __grid_constant__ UpdateList<capacity> list) {
  if (*list.fault_pending) return;
  const int block = static_cast<int>(blockIdx.x);
  int entry = 0;
  for (int end = list.count; end - entry > 1;) {
    const int middle = (entry + end) / 2;
    if (list.first_blocks[middle] <= block) {
      entry = middle;
    } else {
      end = middle;
    }
  }
  update_variant<Rule>(list.updates[entry],
                       int64_t{block - list.first_blocks[entry]} * kBlockElements);
}

template <class Rule, int capacity>
void update_with(const UpdateArgs& args) {
  for (int64_t next = 0; next < args.update_count;) {
    UpdateList<capacity> list;
    list.fault_pending = context().fault_pending;
    int64_t blocks = 0;
    for (list.count = 0; list.count < capacity && next < args.update_count; ++list.count, ++next) {
      list.updates[list.count] = args.updates[next];
      list.first_blocks[list.count] = static_cast<int>(blocks);
      blocks += ceil_div(args.updates[next].count, kBlockElements);
    }
    run(update_kernel<Rule, capacity>, blocks, 0, list);
  }
}

}  // namespace

void update_parameters(const UpdateArgs& args) {
  with_update_rule(args.rule, 0, [&]<class Rule, unsigned>() {
    args.update_count <= kShortList ? update_with<Rule, kShortList>(args)
                                    : update_with<Rule, kLongList>(args);
  });
}

}  // namespace qg::cuda
