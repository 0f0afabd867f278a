// Kernels that select, place and validate by position.
#include "cpu/isa/kernels.h"
#include "cpu/isa/parallel.h"
#include "kernels/elements.h"

namespace qg::cpu::QG_ISA {
namespace {

template <Transfer transfer, class T>
QG_INLINE void move_element(T& indexed, T& packed) {
  if constexpr (transfer == Transfer::Take) {
    packed = indexed;
  } else if constexpr (transfer == Transfer::Put) {
    indexed = packed;
  } else {
    indexed = static_cast<T>(indexed + packed);
  }
}

// Handles slices [begin, end) of the outer * count that there are.
template <Transfer transfer, class T>
void move_slices(const IndexArgs& args, int64_t begin, int64_t end) {
  const Layout inner = args.inner;
  const int64_t run = inner.sizes[inner.ndim - 1], stride = inner.strides[inner.ndim - 1];
  const int64_t count = args.count;
  T* packed = static_cast<T*>(args.packed) + begin * inner.count;
  for (int64_t outer = begin / count; outer * count < end; ++outer) {
    T* const plane = static_cast<T*>(args.indexed) + args.outer.offset(outer);
    const int64_t last = lesser(count, end - outer * count);
    for (int64_t i = greater(begin - outer * count, 0); i < last; ++i) {
      T* const slice = plane + args.offset(i);
      if (inner.count == 1) {
        move_element<transfer>(*slice, *packed++);
        continue;
      }
      for (int64_t done = 0; done < inner.count; done += run, packed += run) {
        T* const row = slice + inner.offset(done);
        if (stride != 1) {
          for (int64_t j = 0; j < run; ++j) move_element<transfer>(row[j * stride], packed[j]);
        } else if constexpr (transfer == Transfer::Take) {
          for_spans<T>(0, run, [&](auto at) { at.store(packed, at.load(row)); });
        } else {
          for (int64_t j = 0; j < run; ++j) move_element<transfer>(row[j], packed[j]);
        }
      }
    }
  }
}

template <Requirement requirement, class T>
void check_values(const CheckArgs& args) {
  const T* const values = static_cast<const T*>(args.values);
  const auto is_valid = [&](int64_t i) {
    return meets(requirement, values[i], args.size, args.ignored);
  };
  IntegerLike<T> invalid = 0;
  for (int64_t i = 0; i < args.count; ++i) invalid |= !is_valid(i);
  for (int64_t i = 0; invalid && i < args.count; ++i)
    if (!is_valid(i)) fail_check(args, values[i]);
}

}  // namespace

void index(const IndexArgs& args) {
  const int64_t slices = args.outer.count * args.count;
  if (args.transfer == Transfer::Accumulate)
    return with_float_type(
        args.dtype, [&]<class T>() { move_slices<Transfer::Accumulate, T>(args, 0, slices); });
  with_sized_type(args.dtype, [&]<class T>() {
    if (args.transfer == Transfer::Put) return move_slices<Transfer::Put, T>(args, 0, slices);
    parallel_for(slices, 1, slices * (4 + args.inner.count / 2), [&](int64_t begin, int64_t end) {
      move_slices<Transfer::Take, T>(args, begin, end);
    });
  });
}

void check(const CheckArgs& args) {
  switch (args.requirement) {
    case Requirement::Label:
      return check_values<Requirement::Label, int64_t>(args);
    case Requirement::Index:
      return check_values<Requirement::Index, int64_t>(args);
    case Requirement::Probability:
      return with_float_type(args.dtype,
                             [&]<class T>() { check_values<Requirement::Probability, T>(args); });
    case Requirement::NonZero:
      return with_sized_type(args.dtype,
                             [&]<class T>() { check_values<Requirement::NonZero, T>(args); });
  }
}

void iota(const IotaArgs& args) {
  parallel_for(args.count, 8, args.count / 2, [out = args.out](int64_t begin, int64_t end) {
    for (int64_t i = begin; i < end; ++i) out[i] = i;
  });
}

void nonzero(const NonzeroArgs& args) {
  const NonzeroArgs local = args;
  int64_t found = 0;
  for (int64_t i = 0; i < local.count && found < local.capacity; ++i) {
    local.positions[found] = i;
    found += local.mask[i] != 0;
  }
}

}  // namespace qg::cpu::QG_ISA
