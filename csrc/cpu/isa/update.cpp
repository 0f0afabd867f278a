// One optimizer step over all parameters. Each thread takes the same fraction of every tensor,
// which is the part whose gradient it has just computed and whose weights it will read next.
#include "cpu/float_mode.h"
#include "cpu/isa/kernels.h"
#include "cpu/isa/parallel.h"
#include "cpu/isa/vector_math.h"

namespace qg::cpu::QG_ISA {
namespace {

template <class T, class Rule, unsigned variant>
void update_range(const ParameterUpdate& update, int64_t begin, int64_t end) {
  constexpr unsigned slots = Rule::slots(variant);
  const UpdateSettings<Vec<T>> settings = settings_as<Vec<T>>(update.settings);
  T* const parameter = static_cast<T*>(update.parameter);
  const T* const grad = static_cast<const T*>(update.grad);
  T* states[kMaxUpdateStates];
  for (int s = 0; s < kMaxUpdateStates; ++s) states[s] = static_cast<T*>(update.state[s]);
  for_spans<T>(begin, end, [&](auto at) QG_INLINE_LAMBDA {
    Vec<T> state[kMaxUpdateStates] = {};
    QG_UNROLL
    for (int s = 0; s < kMaxUpdateStates; ++s)
      if (slots >> s & 1) state[s] = at.load(states[s]);
    at.store(parameter, updated<Rule, variant>(at.load(parameter), at.load(grad), state, settings));
    QG_UNROLL
    for (int s = 0; s < kMaxUpdateStates; ++s)
      if (slots >> s & 1) at.store(states[s], state[s]);
  });
}

}  // namespace

void update_parameters(const UpdateArgs& args) {
  const FlushSubnormals flush;
  const int64_t cycles = args.element_count / (args.rule == UpdateRule::Sgd ? 4 : 1);
  const int threads = threads_for(cycles);
  // Small tensors stay with the calling thread, as the kernels that use them do.
  const int64_t least_to_cut = threads > 1 ? greater(cycles_per_thread(), 3000) : 0;
  parallel_tasks(threads, threads, [=](int64_t part) {
    if (part > 0) prefetch(args.updates, args.update_count * sizeof *args.updates);
    for (int64_t i = 0; i < args.update_count; ++i) {
      const ParameterUpdate& update = args.updates[i];
      const int64_t parts = update.count < least_to_cut ? 1 : threads;
      if (part >= parts) continue;
      const int64_t begin = cut(update.count, 16, parts, part),
                    end = cut(update.count, 16, parts, part + 1);
      with_float_type(update.dtype, [&]<class T>() {
        with_update_rule(args.rule, update.variant, [&]<class Rule, unsigned variant>() {
          update_range<T, Rule, variant>(update, begin, end);
        });
      });
    }
  });
}

}  // namespace qg::cpu::QG_ISA
