// A vector of doubles as wide as the instruction set that this file is compiled for.
#pragma once

#include <cmath>
#include <cstdint>
#include <cstring>

#include "simd/table.hpp"

#ifndef MMDKIT_LANES
#if defined(__AVX512F__)
#define MMDKIT_LANES 8
#elif defined(__AVX2__)
#define MMDKIT_LANES 4
#else
#define MMDKIT_LANES 2
#endif
#endif

#define MMDKIT_INLINE inline __attribute__((always_inline))

namespace mmdkit::simd {

inline constexpr Index kLanes = MMDKIT_LANES;
using Vec = double __attribute__((vector_size(8 * MMDKIT_LANES)));
using Bits = std::uint64_t __attribute__((vector_size(8 * MMDKIT_LANES)));

MMDKIT_INLINE Vec splat(double x) { return x - Vec{}; }
MMDKIT_INLINE Bits bits(Vec x) { return __builtin_bit_cast(Bits, x); }
MMDKIT_INLINE Vec from_bits(Bits x) { return __builtin_bit_cast(Vec, x); }

MMDKIT_INLINE Vec load(const double* from) {
  Vec x;
  std::memcpy(&x, from, sizeof x);
  return x;
}
MMDKIT_INLINE void store(double* to, Vec x) { std::memcpy(to, &x, sizeof x); }
MMDKIT_INLINE void add_to(double* to, Vec x) { store(to, load(to) + x); }

MMDKIT_INLINE Vec min(Vec a, Vec b) { return a < b ? a : b; }
MMDKIT_INLINE Vec max(Vec a, Vec b) { return a > b ? a : b; }

// Compilers turn this loop into one instruction, given -fno-math-errno.
MMDKIT_INLINE Vec sqrt(Vec x) {
  Vec root;
  for (Index i = 0; i < kLanes; ++i) root[i] = std::sqrt(x[i]);
  return root;
}

MMDKIT_INLINE double sum(Vec x) {
  double total = 0;
  for (Index i = 0; i < kLanes; ++i) total += x[i];
  return total;
}

}  // namespace mmdkit::simd
