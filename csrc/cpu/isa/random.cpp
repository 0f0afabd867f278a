// Random numbers and dropout, from the word stream that kernels/threefry.h lays out.
#include "cpu/isa/kernels.h"
#include "cpu/isa/parallel.h"
#include "cpu/isa/vector_math.h"
#include "kernels/elements.h"
#include "kernels/threefry.h"

namespace qg::cpu::QG_ISA {
namespace {

constexpr int kVectorsAtOnce = kRegisters / 4;
constexpr int kRunWords = 256;

// Writes at least `count` words of the stream, starting at `first`, a multiple of kRunWords.
void generate(RandomKey key, int64_t first, int64_t count, uint32_t* words) {
  using Words = Vec<uint32_t>;
  constexpr int lanes = kLanes<uint32_t>;
  for (int done = 0; 2 * done < count; done += kVectorsAtOnce * lanes) {
    const uint64_t counter = first / 2 + done;
    Words low[kVectorsAtOnce], high[kVectorsAtOnce];
    QG_UNROLL
    for (int i = 0; i < kVectorsAtOnce; ++i) {
      low[i] = (Words)lane_numbers<uint32_t>() + static_cast<uint32_t>(counter + i * lanes);
      high[i] = splat(static_cast<uint32_t>(counter >> 32));
    }
    threefry<kVectorsAtOnce>(key, low, high);
    QG_UNROLL
    for (int i = 0; i < kVectorsAtOnce; ++i) {
      uint32_t* const place = words + 2 * done + low_word_of(i * lanes);
      store(place, low[i]);
      store(place + kCountersPerGroup, high[i]);
    }
  }
}

// Calls `body(start, count, words)` on runs of elements that take `words_each` words.
template <int words_each, class Body>
void for_runs(RandomKey key, int64_t count, const Body& body) {
  constexpr int64_t run = kRunWords / words_each;
  parallel_for(count, run, count * words_each * 64 / kVectorBytes, [=](int64_t begin, int64_t end) {
    alignas(64) uint32_t words[kRunWords];
    for (int64_t start = begin; start < end; start += run) {
      const int64_t length = lesser(run, end - start);
      generate(key, start * words_each, length * words_each, words);
      body(start, length, words);
    }
  });
}

// One word for each lane of a vector of T.
template <class T>
QG_INLINE auto widened(const uint32_t* words) {
  typedef uint32_t Words __attribute__((vector_size(kLanes<T> * sizeof(uint32_t))));
  return __builtin_convertvector(*reinterpret_cast<const Words*>(words),
                                 Vec<std::make_unsigned_t<IntegerLike<T>>>);
}

template <class T, class Convert>
void fill_from_pairs(const RandomArgs& args, Convert convert) {
  for_runs<2>(
      args.key, args.count,
      [=, out = static_cast<T*>(args.out)](int64_t start, int64_t count, const uint32_t* words) {
        for (int64_t i = 0; i < count; ++i) {
          const uint32_t* const low = words + low_word_of(i);
          out[start + i] = convert(uint64_t{low[kCountersPerGroup]} << 32 | *low);
        }
      });
}

template <class T>
void fill_normal(const RandomArgs& args) {
  for_runs<1>(
      args.key, args.count,
      [out = static_cast<T*>(args.out)](int64_t start, int64_t count, const uint32_t* words) {
        alignas(64) T values[kRunWords];
        const int64_t padded = round_up(count, kWordsPerGroup);
        for (int64_t i = 0; i < padded; ++i) values[i] = positive_unit<T>(words[i]);
        for (int64_t counter = 0; 2 * counter < padded; counter += kLanes<T>) {
          T* const low = values + low_word_of(counter);
          Vec<T> first = load(low), second = load(low + kCountersPerGroup);
          make_normal(first, second);
          store(low, first);
          store(low + kCountersPerGroup, second);
        }
        std::memcpy(out + start, values, count * sizeof(T));
      });
}

}  // namespace

void random(const RandomArgs& args) {
  if (args.distribution == Distribution::Normal)
    return with_float_type(args.dtype, [&]<class T>() { fill_normal<T>(args); });
  if (args.distribution == Distribution::Integer)
    return fill_from_pairs<int64_t>(
        args, [range = args.range](uint64_t words) { return integer_below(range, words); });
  if (args.dtype == DType::Float64)
    return fill_from_pairs<double>(args, [](uint64_t words) { return unit(words); });
  for_runs<1>(
      args.key, args.count,
      [out = static_cast<float*>(args.out)](int64_t start, int64_t count, const uint32_t* words) {
        for (int64_t i = 0; i < count; ++i) out[start + i] = unit(words[i]);
      });
}

void dropout(const DropoutArgs& args) {
  with_float_type(args.dtype, [&]<class T>() {
    const T* const in = static_cast<const T*>(args.in);
    T* const out = static_cast<T*>(args.out);
    const T scale = static_cast<T>(args.scale);
    const uint32_t threshold = args.threshold;
    for_runs<1>(args.key, args.count, [=](int64_t start, int64_t count, const uint32_t* words) {
      for_spans<T>(0, count, [&](auto at) QG_INLINE_LAMBDA {
        const Vec<T> factor = widened<T>(words + at.start) < threshold ? Vec<T>{} : splat(scale);
        at.store(out + start, at.load(in + start) * factor);
      });
    });
  });
}

}  // namespace qg::cpu::QG_ISA
