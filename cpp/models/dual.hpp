// A number with its derivatives in a law's parameters, so that a law states each formula once.
#pragma once

#include <array>
#include <cmath>

namespace mmdkit::models {

inline constexpr int kMostParams = 3;

struct Dual {
  double value = 0;
  std::array<double, kMostParams> slope{};

  Dual(double constant = 0) : value(constant) {}

  // f(this), given f and f′ there.
  [[nodiscard]] Dual through(double f, double derivative) const {
    Dual result(f);
    for (int j = 0; j < kMostParams; ++j) result.slope[j] = derivative * slope[j];
    return result;
  }
};

inline Dual operator+(Dual a, const Dual& b) {
  a.value += b.value;
  for (int j = 0; j < kMostParams; ++j) a.slope[j] += b.slope[j];
  return a;
}
inline Dual operator*(const Dual& a, double b) { return a.through(a.value * b, b); }
inline Dual operator-(const Dual& a) { return a * -1.0; }
inline Dual operator-(const Dual& a, const Dual& b) { return a + -b; }
inline Dual operator*(const Dual& a, const Dual& b) { return a * b.value + b.through(0, a.value); }
inline Dual inverse(const Dual& a) { return a.through(1 / a.value, -1 / (a.value * a.value)); }
inline Dual log(const Dual& a) { return a.through(std::log(a.value), 1 / a.value); }

// Constant past e²⁰⁰, which keeps a wild trial step finite.
inline Dual exp(const Dual& a) {
  const double power = std::exp(a.value < 200 ? a.value : 200);
  return a.through(power, a.value < 200 ? power : 0);
}

inline Dual expit(const Dual& a) { return inverse(1.0 + exp(-a)); }

// log Γ(x) less a constant, for x > 0, by Stirling's series after a shift.
inline Dual log_gamma(Dual x) {
  Dual shifted = 1;
  for (; x.value > 0 && x.value < 12; x = x + 1.0) shifted = shifted * x;
  const Dual r = inverse(x);
  const Dual series = r * (1.0 / 12 - r * r * (1.0 / 360 - r * r * (1.0 / 1260)));
  return (x - 0.5) * log(x) - x + series - log(shifted);
}

}  // namespace mmdkit::models
