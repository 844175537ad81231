// Elementary functions on vectors, good to a few ulp, whose cost does not depend on the argument.
#pragma once

#include <numbers>

#include "simd/vec.hpp"

namespace mmdkit::simd {

// c0 + c1 x + c2 x² + …
MMDKIT_INLINE Vec polynomial(Vec /*x*/, double c0) { return splat(c0); }
template <class... Rest>
MMDKIT_INLINE Vec polynomial(Vec x, double c0, Rest... rest) {
  return c0 + x * polynomial(x, rest...);
}

inline constexpr double kLn2High = 0x1.62e42fee00000p-1;
inline constexpr double kLn2Low = 0x1.a39ef35793c76p-33;

// For x < 709. Results under 1e-300 are zero, which keeps slow subnormal numbers out of sums.
MMDKIT_INLINE Vec exp(Vec x) {
  constexpr double kRound = 0x1.8p52;  // adding it leaves the nearest integer in the low bits
  const Vec shifted = x * std::numbers::log2e + kRound;
  const Vec n = shifted - kRound;
  const Vec r = (x - n * kLn2High) - n * kLn2Low;
  const Vec r2 = r * r;
  // A Chebyshev fit of (eʳ − 1 − r) / r² on |r| ≤ ln(2) / 2, as two short dependency chains.
  const Vec even = polynomial(r2, 0.5000000000000001, 0.04166666666662413, 0.0013888888917213717,
                              2.4801521295954376e-05, 2.7620088445409746e-07);
  const Vec odd = polynomial(r2, 0.16666666666666669, 0.008333333333330062, 0.00019841269863053618,
                             2.7557268459997064e-06, 2.510038549551032e-08);
  const Vec mantissa = 1.0 + (r + r2 * (even + r * odd));
  return x < -690.0 ? Vec{} : from_bits(bits(mantissa) + (bits(shifted) << 52));
}

// For positive, normal x.
MMDKIT_INLINE Vec log(Vec x) {
  // x = 2ⁿ m with m in [√½, √2), and log m = 2 atanh s.
  constexpr std::uint64_t kOne = 0x3ff0000000000000;
  constexpr std::uint64_t kRootHalf = 0x3fe6a09e667f3bcd;
  const Bits moved = bits(x) + (kOne - kRootHalf);
  const Vec n = from_bits((moved >> 52) | 0x4330000000000000) - (0x1p52 + 1023);
  const Vec m = from_bits((moved & 0x000fffffffffffff) + kRootHalf);
  const Vec s = (m - 1.0) / (m + 1.0);
  const Vec series = polynomial(s * s, 2.0, 2.0 / 3, 2.0 / 5, 2.0 / 7, 2.0 / 9, 2.0 / 11, 2.0 / 13,
                                2.0 / 15, 2.0 / 17, 2.0 / 19);
  return n * kLn2High + (n * kLn2Low + s * series);
}

// The point at angle 2π (u − ½) on the unit circle, for u in [0, 1].
MMDKIT_INLINE void unit_circle(Vec u, Vec& cosine, Vec& sine) {
  const Vec quarter = (u - 0.5) * (std::numbers::pi / 2);
  const Vec q2 = quarter * quarter;
  sine = quarter * polynomial(q2, 1.0, -1.0 / 6, 1.0 / 120, -1.0 / 5040, 1.0 / 362880,
                              -1.0 / 39916800, 1.0 / 6227020800, -1.0 / 1307674368000);
  cosine = polynomial(q2, 1.0, -1.0 / 2, 1.0 / 24, -1.0 / 720, 1.0 / 40320, -1.0 / 3628800,
                      1.0 / 479001600, -1.0 / 87178291200);
  for (int doubling = 0; doubling < 2; ++doubling) {
    const Vec doubled = 2.0 * sine * cosine;
    cosine = (cosine - sine) * (cosine + sine);
    sine = doubled;
  }
}

}  // namespace mmdkit::simd
