// Z(μ) = ∫ N(u; μ, v) ℓ(u) du for each kind of site, with the derivatives of its logarithm.
#pragma once

#include <array>

#include "simd/math.hpp"
#include "simd/site_ops.hpp"

namespace mmdkit::simd {

inline constexpr double kInverseRoot2Pi = std::numbers::inv_sqrtpi / std::numbers::sqrt2;

// Z = norm · exp(exponent)
struct Tilt {
  Vec exponent;
  Vec norm;
  Vec slope;      // d log Z / dμ
  Vec curvature;  // −d² log Z / dμ²
};

MMDKIT_INLINE Vec magnitude(Vec x) { return max(x, -x); }
MMDKIT_INLINE Vec ones_where(auto mask) { return mask ? splat(1) : Vec{}; }

// Φ(−t) / φ(t) for t ≥ 0, to 3e-12: a Chebyshev fit of its product with t + 4.
MMDKIT_INLINE Vec mills_ratio(Vec t) {
  const Vec inverse = 1.0 / (t + 4.0);
  const Vec y = (t - 4.0) * inverse;
  const Vec even = polynomial(y * y, 1.893219063302932, 0.9704095555809137, 0.15139174707845604,
                              -0.008722169391943702, 0.00033372269893305884, -3.567008562299634e-06,
                              1.2302552931942046e-07, -2.0065908756805584e-07);
  const Vec odd = polynomial(y * y, -1.5237709108127209, -0.46754096393652, -0.01890043100887695,
                             0.004087694899094885, -0.0005786251762458505, 8.667750410040753e-05,
                             -1.307388174609514e-05, 1.3577882782556117e-06);
  return (even + y * odd) * inverse;
}

// Z = Φ(factor · μ)
MMDKIT_INLINE Tilt probit(Vec mean, Vec factor) {
  const Vec t = factor * mean;
  const Vec ratio = mills_ratio(magnitude(t));
  const Vec density = kInverseRoot2Pi * exp(-0.5 * t * t);
  const Vec norm = t < 0 ? kInverseRoot2Pi * ratio : 1.0 - density * ratio;
  const Vec hazard = (t < 0 ? splat(kInverseRoot2Pi) : density) / norm;
  // Far out, hazard + t is lost to rounding.
  const Vec curvature = t < -300.0 ? splat(1 - 1e-5) : hazard * (hazard + t);
  return {t < 0 ? -0.5 * t * t : Vec{}, norm, factor * hazard, factor * factor * curvature};
}

// Each side of the split normal gives a Gaussian in μ, times the chance that u lands on that side.
MMDKIT_INLINE Tilt split_normal(Vec mean, Vec variance, Vec below, Vec above) {
  const auto side = [&](Vec sd, double sign) {
    const Vec precision = 1.0 / (variance + sd * sd);
    const Vec root = sd * sqrt(precision);
    const Tilt part = probit(mean, sign * root / sqrt(variance));
    return Tilt{part.exponent - 0.5 * mean * mean * precision, part.norm * root,
                part.slope - mean * precision, part.curvature + precision};
  };
  const Tilt a = side(below, -1);
  const Tilt b = side(above, 1);
  const Vec lesser = exp(-magnitude(a.exponent - b.exponent));
  const Vec second = b.norm * (b.exponent < a.exponent ? lesser : splat(1));
  const Vec total = second + a.norm * (b.exponent < a.exponent ? splat(1) : lesser);
  const Vec share = second / total;
  const Vec gap = b.slope - a.slope;
  return {max(a.exponent, b.exponent), 2 * kInverseRoot2Pi * total / (below + above),
          share * b.slope + (1.0 - share) * a.slope,
          share * b.curvature + (1.0 - share) * (a.curvature - share * gap * gap)};
}

MMDKIT_INLINE Vec softplus(Vec x) { return max(x, Vec{}) + log(1.0 + exp(-magnitude(x))); }

// Stirling's series at x + 6, less its constant.
MMDKIT_INLINE Vec log_gamma(Vec x) {
  const Vec moved = x + 6.0;
  const Vec inverse = 1.0 / moved;
  const Vec product = x * (x + 1.0) * (x + 2.0) * (x + 3.0) * (x + 4.0) * (x + 5.0);
  return (moved - 0.5) * log(moved) - moved - log(product) +
         inverse * polynomial(inverse * inverse, 1.0 / 12, -1.0 / 360, 1.0 / 1260, -1.0 / 1680);
}

inline Vec log_bar(const SmoothLaw& law, Vec at) {
  const double* n = law.numbers;
  const Vec quadratic = polynomial(min(max(at, splat(-0.5)), splat(1.5)), n[0], n[1], n[2]);
  return law.kind == SmoothLaw::kLogBar ? quadratic : 0.5 * log(max(quadratic, splat(n[4])));
}

// `side` is the sign of u in a limit, and otherwise zero.
inline Vec log_site(const SmoothLaw& law, Vec u, Vec a, Vec b, Vec side) {
  const auto bounded = [](Vec x) { return min(x, splat(300)); };
  const double shape = law.numbers[0];
  switch (law.kind) {
    case SmoothLaw::kLogistic:
      return a * (b + u) - softplus(b + u);
    case SmoothLaw::kPoisson:
      return a * u - exp(bounded(b + u));
    case SmoothLaw::kNegativeBinomial:
      return a * u - (a + shape) * softplus(b + u - law.numbers[1]);  // which is log(shape)
    case SmoothLaw::kGamma:                                           // with b = log a
      return -shape * (u + exp(bounded(-u)) - 1.0);
    case SmoothLaw::kBeta: {  // with b = logit a
      const Vec odds = exp(max(min(b + u, splat(30)), splat(-30)));
      const Vec second = shape / (1.0 + odds);
      return second * odds * b - log_gamma(second * odds) - log_gamma(second);
    }
    default: {
      const Vec ratio = log_bar(law, b + u * law.numbers[3]) - log_bar(law, b);
      const Vec z = u / a * exp(0.5 * bounded(-2.0 * ratio));
      const Vec density = -0.5 * z * z - ratio - log(a / kInverseRoot2Pi);
      if (sum(side * side) == 0) return density;
      const Tilt tail = probit(z, side);
      return side != 0 ? tail.exponent + log(tail.norm) : density;
    }
  }
}

// A Gauss–Hermite rule at the integrand's mode. Its moments give the derivatives.
inline Tilt smooth_site(const SmoothLaw& law, Vec mean, Vec variance, Vec a, Vec b, Vec precision,
                        Vec side) {
  constexpr std::array kPoints{
      -4.512745863399783, -3.20542900285647, -2.07684797867783, -1.0232556637891326, 0.0,
      1.0232556637891326, 2.07684797867783,  3.20542900285647,  4.512745863399783};
  constexpr std::array kWeights{
      5.601272441031135e-05, 0.0069913404977412184, 0.12512187656567714,
      0.6118617025232779,    1.0185664100087874,    0.6118617025232779,
      0.12512187656567714,   0.0069913404977412184, 5.601272441031135e-05};
  constexpr int kMostSteps = 12;
  variance += 1e-6 / (1.0 + precision);  // or the curvature would be all rounding
  if (law.kind >=
      SmoothLaw::kLogBar) {  // a wild value may have a small bar, but not its true value
    const Vec ratio = log_bar(law, b + mean * law.numbers[3]) - log_bar(law, b);
    precision *= exp(min(-2.0 * ratio, splat(300)));
  }
  const Vec prior = 1.0 / variance;
  const auto log_at = [&](Vec move) {
    return log_site(law, mean + move, a, b, side) - 0.5 * prior * move * move;
  };
  Vec centre = -mean * precision / (prior + precision);
  Vec sd = 1.0 / sqrt(prior + precision);
  Vec open = splat(1);
  Vec top = log_at(centre);
  for (int step = 0; step < kMostSteps && sum(open) > 0; ++step) {  // Newton's, by differences
    const Vec left = log_at(centre - sd);
    const Vec right = log_at(centre + sd);
    const Vec bend = max(2.0 * top - left - right, 0.25 * prior * sd * sd);
    const Vec move = max(min(0.5 * (right - left) / bend, splat(4)), splat(-4));
    centre += open * move * sd;
    sd = open > 0 ? sd / sqrt(min(bend, splat(16))) : sd;
    top = log_at(centre);
    open *= ones_where(magnitude(move) + magnitude(bend - 1.0) > 0.7);
  }
  Vec total = splat(1e-300);
  Vec first{};
  Vec second{};
  for (std::size_t k = 0; k < kPoints.size(); ++k) {
    const double x = kPoints[k];
    const Vec excess = x == 0 ? Vec{} : log_at(centre + x * sd) - top + 0.5 * x * x;
    const Vec weight = kWeights[k] * exp(min(excess, splat(100)));
    total += weight;
    first += weight * x;
    second += weight * x * x;
  }
  first /= total;
  // A law that is not log-concave can widen the Gaussian, and several such could leave it improper.
  const Vec spread =
      min(max(second / total - first * first, splat(1e-3)) * sd * sd, 1.5 * variance);
  return {top, kInverseRoot2Pi * total * sd * sqrt(prior), prior * (centre + sd * first),
          prior * (1.0 - prior * spread)};
}

// One column of a vector of rows.
class Site {
 public:
  Site() = default;
  MMDKIT_INLINE Site(const SiteBlock& block, Index column, Index row)
      : cell_(block.cells + column * kCellNumbers * kBumpRows + row),
        law_(block.laws + column * kLawNumbers),
        bar_scale_(block.bar_scales[column]) {}

  [[nodiscard]] MMDKIT_INLINE Vec kind() const { return load(cell_); }
  [[nodiscard]] MMDKIT_INLINE Vec is(Cell cell) const {
    return ones_where(kind() == static_cast<double>(cell));
  }
  // One where the cell is neither a plain measurement nor a gap.
  [[nodiscard]] MMDKIT_INLINE Vec active() const {
    return ones_where(kind() > static_cast<double>(Cell::kGap));
  }

  // Z = 1 where the site is not active.
  [[nodiscard]] MMDKIT_INLINE Tilt tilt(Vec mean, Vec variance) const {
    Tilt found{Vec{}, splat(1), Vec{}, Vec{}};
    const auto take = [&](Vec mask, const Tilt& own) {
      found = {mask != 0 ? own.exponent : found.exponent, mask != 0 ? own.norm : found.norm,
               mask != 0 ? own.slope : found.slope, mask != 0 ? own.curvature : found.curvature};
    };
    if (const Vec sign = is(Cell::kLower) - is(Cell::kUpper); sum(sign * sign) > 0) {
      take(sign, probit(mean, sign / sqrt(variance)));
    }
    if (const Vec mask = is(Cell::kSplit); sum(mask) > 0) {
      take(mask, split_normal(mean, variance, bar_scale_ * number(1), bar_scale_ * number(2)));
    }
    if (const Vec mask = smooth(); sum(mask) > 0) {
      const Vec side = is(Cell::kSmoothLower) - is(Cell::kSmoothUpper);
      take(mask, smooth_site(law(), mean, variance, number(1), number(2), number(3), side));
    }
    return found;
  }

  // The square of the distance in μ over which the curvature changes.
  [[nodiscard]] Vec reach(Vec variance) const {
    const Vec own = law().kind >= SmoothLaw::kLogBar ? number(1) * number(1) : splat(0.25);
    return variance + is(Cell::kSplit) * bar_scale_ * bar_scale_ * number(1) * number(2) +
           smooth() * own;
  }

 private:
  [[nodiscard]] MMDKIT_INLINE Vec smooth() const {
    return ones_where(kind() >= static_cast<double>(Cell::kSmooth));
  }
  [[nodiscard]] SmoothLaw law() const { return {static_cast<SmoothLaw::Kind>(law_[0]), law_ + 1}; }
  [[nodiscard]] MMDKIT_INLINE Vec number(Index k) const { return load(cell_ + k * kBumpRows); }

  const double* cell_ = nullptr;
  const double* law_ = nullptr;
  double bar_scale_ = 1;
};

}  // namespace mmdkit::simd
