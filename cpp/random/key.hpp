// Counter-based random numbers. A draw depends on its key and its position alone, so it is the
// same whichever thread makes it.
#pragma once

#include <array>
#include <cstdint>

namespace mmdkit::random {

// Threefry-2×64 with 13 rounds (Salmon et al. 2011), on scalars or on vectors of counters.
template <class Word>
inline __attribute__((always_inline)) void threefry(std::uint64_t k0, std::uint64_t k1, Word& x0,
                                                    Word& x1) {
  constexpr std::array<int, 8> kRotation{16, 42, 12, 31, 16, 32, 24, 21};
  const std::array<std::uint64_t, 3> schedule{k0, k1, k0 ^ k1 ^ 0x1bd11bdaa9fc1a22};
  x0 += k0;
  x1 += k1;
#pragma GCC unroll 13
  for (unsigned round = 0; round < 13; ++round) {
    const int by = kRotation[round % 8];
    x0 += x1;
    x1 = ((x1 << by) | (x1 >> (64 - by))) ^ x0;
    if (round % 4 == 3) {
      const unsigned injection = round / 4 + 1;
      x0 += schedule[injection % 3];
      x1 += schedule[(injection + 1) % 3] + injection;
    }
  }
}

struct Key {
  std::uint64_t k0;
  std::uint64_t k1 = 0;

  // An independent key for one purpose, step or block: Key{seed}.fold(step).fold(block).
  [[nodiscard]] Key fold(std::uint64_t label) const {
    Key child{label, 1};  // draws use counters (position, 0)
    threefry(k0, k1, child.k0, child.k1);
    return child;
  }
};

}  // namespace mmdkit::random
