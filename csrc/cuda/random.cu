// Random numbers and dropout, from the word stream that kernels/threefry.h lays out.
#include "cuda/grid.cuh"
#include "cuda/kernels.h"
#include "kernels/threefry.h"

namespace qg::cuda {
namespace {

struct Words {
  uint32_t low, high;
};

QG_DEVICE Words words_of(RandomKey key, int64_t counter) {
  Words words = {static_cast<uint32_t>(counter), static_cast<uint32_t>(counter >> 32)};
  threefry<1>(key, &words.low, &words.high);
  return words;
}

// How many counters supply `count` elements of one word each.
int64_t counters_for(int64_t count) { return ceil_div(count, kWordsPerGroup) * kCountersPerGroup; }

template <class T>
struct OneWordEach {
  QG_DEVICE void operator()(int64_t counter) const {
    const Words words = words_of(args.key, counter);
    T first = unit(words.low), second = unit(words.high);
    if (args.distribution == Distribution::Normal) {
      first = positive_unit<T>(words.low), second = positive_unit<T>(words.high);
      make_normal(first, second);
    }
    const int64_t i = low_word_of(counter);
    if (i < args.count) static_cast<T*>(args.out)[i] = first;
    if (i + kCountersPerGroup < args.count)
      static_cast<T*>(args.out)[i + kCountersPerGroup] = second;
  }
  RandomArgs args;
};

struct TwoWordsEach {
  QG_DEVICE void operator()(int64_t i) const {
    const Words words = words_of(args.key, i);
    const uint64_t both = uint64_t{words.high} << 32 | words.low;
    if (args.distribution == Distribution::Integer) {
      static_cast<int64_t*>(args.out)[i] = integer_below(args.range, both);
    } else {
      static_cast<double*>(args.out)[i] = unit(both);
    }
  }
  RandomArgs args;
};

// A thread takes a pack's worth of counters, and so two packs of elements.
template <class T>
struct Dropout {
  QG_DEVICE void operator()(int64_t thread) const {
    const int64_t counter = thread * Pack<T>::size, low = low_word_of(counter),
                  high = low + kCountersPerGroup;
    const T* const in = static_cast<const T*>(args.in);
    Pack<T> first = load_pack(in + low, args.count - low),
            second = load_pack(in + high, args.count - high);
    const T scale = static_cast<T>(args.scale);
#pragma unroll
    for (int i = 0; i < Pack<T>::size; ++i) {
      const Words words = words_of(args.key, counter + i);
      first.values[i] *= words.low < args.threshold ? 0 : scale;
      second.values[i] *= words.high < args.threshold ? 0 : scale;
    }
    store_pack(static_cast<T*>(args.out) + low, args.count - low, first);
    store_pack(static_cast<T*>(args.out) + high, args.count - high, second);
  }
  DropoutArgs args;
};

}  // namespace

void random(const RandomArgs& args) {
  if (args.distribution != Distribution::Normal && itemsize(args.dtype) == 8)
    return for_each(args.count, TwoWordsEach{args});
  with_float_type(args.dtype,
                  [&]<class T>() { for_each(counters_for(args.count), OneWordEach<T>{args}); });
}

void dropout(const DropoutArgs& args) {
  with_float_type(args.dtype, [&]<class T>() {
    for_each(counters_for(args.count) / Pack<T>::size, Dropout<T>{args});
  });
}

}  // namespace qg::cuda
