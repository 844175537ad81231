// Radial kernel profiles as functions of r², the squared distance in bandwidths.
// `value` is k, and `slope` is dk/d(r²) given r² and k. r² may be infinite.
#pragma once

#include "kernel/kernel.hpp"
#include "simd/math.hpp"

namespace mmdkit::simd {
namespace profiles {

// Keeps an overflowed distance from meeting a zero exponential as ∞ · 0.
MMDKIT_INLINE Vec finite_root(Vec r2) { return sqrt(min(r2, splat(1e12))); }

struct Gaussian {
  static MMDKIT_INLINE Vec value(Vec r2) { return exp(-0.5 * r2); }
  static MMDKIT_INLINE Vec slope(Vec /*r2*/, Vec k) { return -0.5 * k; }
};

struct Laplace {
  static MMDKIT_INLINE Vec value(Vec r2) { return exp(-sqrt(r2)); }
  static MMDKIT_INLINE Vec slope(Vec r2, Vec k) { return r2 > 0.0 ? -0.5 * k / sqrt(r2) : Vec{}; }
};

struct Matern32 {
  static MMDKIT_INLINE Vec value(Vec r2) {
    const Vec s = finite_root(3.0 * r2);
    return (1.0 + s) * exp(-s);
  }
  static MMDKIT_INLINE Vec slope(Vec r2, Vec k) { return -1.5 * k / (1.0 + finite_root(3.0 * r2)); }
};

struct Matern52 {
  static MMDKIT_INLINE Vec value(Vec r2) {
    const Vec s = finite_root(5.0 * r2);
    return polynomial(s, 1.0, 1.0, 1.0 / 3) * exp(-s);
  }
  static MMDKIT_INLINE Vec slope(Vec r2, Vec k) {
    const Vec s = finite_root(5.0 * r2);
    return (-5.0 / 6) * k * (1.0 + s) / polynomial(s, 1.0, 1.0, 1.0 / 3);
  }
};

struct Cauchy {
  static MMDKIT_INLINE Vec value(Vec r2) { return 1.0 / (1.0 + r2); }
  static MMDKIT_INLINE Vec slope(Vec /*r2*/, Vec k) { return -k * k; }
};

struct InverseMultiquadric {
  static MMDKIT_INLINE Vec value(Vec r2) { return 1.0 / sqrt(1.0 + r2); }
  static MMDKIT_INLINE Vec slope(Vec /*r2*/, Vec k) { return -0.5 * k * k * k; }
};

}  // namespace profiles

// Calls `body` with an object of the profile's struct, so that the profile is inlined in it.
template <class Body>
MMDKIT_INLINE void with_profile(Profile profile, Body&& body) {
  switch (profile) {
#define MMDKIT_CASE(name) \
  case Profile::name:     \
    return body(profiles::name{});
    MMDKIT_PROFILES(MMDKIT_CASE)
#undef MMDKIT_CASE
  }
}

}  // namespace mmdkit::simd
