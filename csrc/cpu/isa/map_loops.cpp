#include "cpu/isa/map_loops.h"

#include "cpu/isa/vector_math.h"

namespace qg::cpu::QG_ISA {
namespace {

template <class F, Part part, class T, int... k>
void loop(Scalar alpha, Scalar beta, const LoopInput* inputs, void* out, int64_t count) {
  const Options<Vec<T>> options = {splat(alpha.as<T>()), splat(beta.as<T>())};
  const T* const data[] = {static_cast<const T*>(inputs[k].data)...};
  const int64_t masks[] = {inputs[k].mask...};
  for_spans<T>(0, count, [&](auto at) QG_INLINE_LAMBDA {
    using At = decltype(at);
    at.store(static_cast<T*>(out),
             evaluate<F, part>(options, At{at.start & masks[k], at.count}.load(data[k])...));
  });
}

template <class F, Part part, class T>
constexpr MapLoop loop_for() {
  if constexpr (has_kernel<F, part, T>()) {
    return []<int... k>(std::integer_sequence<int, k...>) -> MapLoop {
      return loop<F, part, T, k...>;
    }(std::make_integer_sequence<int, kInputCount<F, part>>());
  }
  return nullptr;
}

struct Parts {
  MapLoop loops[3];
};

template <class T>
constexpr auto kLoops = formula::List::table([]<class F>() {
  return Parts{{loop_for<F, Part::Value, T>(), loop_for<F, Part::GradA, T>(),
                loop_for<F, Part::GradB, T>()}};
});

}  // namespace

MapLoop map_loop(FormulaId formula, Part part, DType compute) {
  return with_number_type(compute, [&]<class T>() {
    return kLoops<T>[static_cast<int>(formula)].loops[static_cast<int>(part)];
  });
}

}  // namespace qg::cpu::QG_ISA
