#include "simd/variate_ops.hpp"

#include <algorithm>
#include <array>

#include "simd/math.hpp"

namespace mmdkit::simd {
namespace {

MMDKIT_INLINE Vec to_unit(Bits word) {
  return from_bits((word >> 12) | 0x3ff0000000000000) - (1 - 0x1p-53);
}

// Fills `out` from pairs of uniforms, which `transform` turns in place into `Outputs` variates.
// The layout is in chunks of a fixed size, so it is the same for every vector width.
template <int Outputs, class Transform>
void fill(random::Key key, double* out, Index n, Transform transform) {
  constexpr Index kPairs = 32;
  constexpr Index kChunk = Outputs * kPairs;
  Bits lane;
  for (Index i = 0; i < kLanes; ++i) lane[i] = i;
  std::array<double, 2 * kPairs> chunk{};
  for (Index begin = 0; begin < n; begin += kChunk) {
    // Two short loops leave the processor more independent work than one long one.
    for (Index i = 0; i < kPairs; i += kLanes) {
      Bits x0 = lane + static_cast<std::uint64_t>(begin / Outputs + i);
      Bits x1{};
      random::threefry(key.k0, key.k1, x0, x1);
      store(&chunk[i], to_unit(x0));
      store(&chunk[kPairs + i], to_unit(x1));
    }
    for (Index i = 0; i < kPairs; i += kLanes) {
      Vec u = load(&chunk[i]);
      Vec v = load(&chunk[kPairs + i]);
      transform(u, v);
      store(&chunk[i], u);
      store(&chunk[kPairs + i], v);
    }
    std::copy_n(chunk.data(), std::min(kChunk, n - begin), out + begin);
  }
}

void uniform(random::Key key, double* out, Index n) {
  fill<2>(key, out, n, [](Vec&, Vec&) {});
}

void normal(random::Key key, double* out, Index n) {
  fill<2>(key, out, n, [](Vec& u, Vec& v) {
    const Vec radius = sqrt(-2.0 * log(u));
    unit_circle(v, u, v);
    u *= radius;
    v *= radius;
  });
}

void exponential(random::Key key, double* out, Index n) {
  fill<2>(key, out, n, [](Vec& u, Vec& v) {
    u = -log(u);
    v = -log(v);
  });
}

void laplace(random::Key key, double scale, double* out, Index n) {
  fill<2>(key, out, n, [scale](Vec& u, Vec& v) {
    for (Vec* x : {&u, &v})
      *x = (*x < 0.5 ? splat(scale) : splat(-scale)) * log(2.0 * min(*x, 1.0 - *x));
  });
}

// One coordinate of a bivariate t, whose radius has a closed-form quantile (Bailey 1994).
void student_t(random::Key key, double df, double scale, double* out, Index n) {
  fill<1>(key, out, n, [df, scale](Vec& u, Vec& v) {
    const Vec power = min((-2 / df) * log(u), splat(600));
    const Vec expm1 =
        power < 1e-4 ? power * polynomial(power, 1.0, 0.5, 1.0 / 6) : exp(power) - 1.0;
    unit_circle(v, u, v);
    u *= scale * sqrt(df * expm1);
  });
}

}  // namespace

const VariateOps kVariateOps{uniform, normal, exponential, laplace, student_t};

}  // namespace mmdkit::simd
