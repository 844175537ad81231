// One draw at a time from a key, for shuffles and rejection samplers.
// simd/variate_ops.hpp fills whole buffers faster.
#pragma once

#include <cmath>
#include <numbers>
#include <utility>

#include "random/key.hpp"
#include "simd/table.hpp"

namespace mmdkit::random {

class Generator {
 public:
  explicit Generator(Key key) : key_(key) {}

  std::uint64_t bits() {
    if (position_++ % 2 == 1) return spare_;
    std::uint64_t first = position_ / 2;
    spare_ = 0;
    threefry(key_.k0, key_.k1, first, spare_);
    return first;
  }

  // On (0, 1), ends excluded.
  double uniform() { return (static_cast<double>(bits() >> 12) + 0.5) * 0x1p-52; }

  // On 0 … n − 1, with a bias under n / 2⁶⁴.
  Index below(Index n) { return static_cast<Index>((static_cast<__uint128_t>(bits()) * n) >> 64); }

  double normal() {
    const double radius = std::sqrt(-2 * std::log(uniform()));
    return radius * std::cos(2 * std::numbers::pi * uniform());
  }

  // Unit rate, for a finite shape > 0 (Marsaglia & Tsang 2000).
  double gamma(double shape) {
    const double boost = shape < 1 ? std::pow(uniform(), 1 / shape) : 1;
    const double d = (shape < 1 ? shape + 1 : shape) - 1.0 / 3;
    const double c = 1 / std::sqrt(9 * d);
    while (true) {
      const double z = normal();
      const double root = 1 + c * z;
      const double v = root * root * root;
      if (v <= 0) continue;
      const double u = uniform();
      if (u < 1 - 0.0331 * z * z * z * z || std::log(u) < z * z / 2 + d * (1 - v + std::log(v))) {
        return boost * d * v;
      }
    }
  }

  template <class T>
  void shuffle(T* items, Index n) {
    for (Index i = n - 1; i > 0; --i) std::swap(items[i], items[below(i + 1)]);
  }

 private:
  Key key_;
  std::uint64_t position_ = 0;
  std::uint64_t spare_ = 0;
};

}  // namespace mmdkit::random
