// Threefry-2x32 with 20 rounds (Salmon et al., "Parallel random numbers: as easy as 1, 2, 3").
// It needs only add, rotate and xor, which every vector unit has.
#pragma once

#include "core/generator.h"
#include "kernels/math.h"

namespace qg {

// Turns `count` counters (low[i], high[i]) into random words, in place. U is uint32_t or a vector
// of them; several at once hide the latency of the rounds.
template <int count, class U>
QG_INLINE void threefry(RandomKey key, U* low, U* high) {
  constexpr int kRotations[8] = {13, 15, 26, 6, 17, 29, 16, 24};
  const uint32_t schedule[3] = {key.low, key.high, key.low ^ key.high ^ 0x1BD11BDA};
  QG_UNROLL
  for (int round = 0; round <= 20; ++round) {
    QG_UNROLL
    for (int i = 0; i < count; ++i) {
      if (round % 4 == 0) {
        low[i] += schedule[round / 4 % 3];
        high[i] += schedule[(round / 4 + 1) % 3] + static_cast<uint32_t>(round / 4);
      }
      if (round == 20) continue;
      const int rotation = kRotations[round % 8];
      low[i] += high[i];
      high[i] = (high[i] << rotation | high[i] >> (32 - rotation)) ^ low[i];
    }
  }
}

// A launch's stream of words comes in groups of 32: the low outputs of 16 consecutive counters,
// then their high outputs. Vectors of any width up to 16 fill it without shuffling.
inline constexpr int kCountersPerGroup = 16;
inline constexpr int kWordsPerGroup = 32;

// Where in the stream a counter's low output lies; its high output is kCountersPerGroup further.
QG_INLINE int64_t low_word_of(int64_t counter) { return counter + (counter & -kCountersPerGroup); }

inline RandomKey next_key(Generator& generator) {
  const uint64_t draw = generator.draws++;
  RandomKey key{static_cast<uint32_t>(draw), static_cast<uint32_t>(draw >> 32)};
  threefry<1>({static_cast<uint32_t>(generator.seed), static_cast<uint32_t>(generator.seed >> 32)},
              &key.low, &key.high);
  return key;
}

}  // namespace qg
