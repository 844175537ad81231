// Mixture terms for rows whose cells are not all Gaussian measurements. Such a cell is a site: a
// likelihood ℓ(u) of one column, where u is that column less the value recorded for it.
#pragma once

#include <cstdint>

#include "simd/fit_ops.hpp"

namespace mmdkit::simd {

// With three numbers a, b and c for each cell.
enum class Cell : std::uint8_t {
  kMeasured,  // u = 0
  kGap,       // ℓ = 1
  kUpper,     // ℓ = [u < 0]
  kLower,     // ℓ = [u > 0]
  kSplit,     // ℓ is a split normal, with sds a below and b above
  kSmooth,    // ℓ is the column's SmoothLaw, and about N(0, 1 / c) in shape
  // Limits under that law's error bar σ(u), which must not be much narrower than the law of u.
  kSmoothUpper,  // ℓ = Φ(−u / σ(u))
  kSmoothLower,  // ℓ = Φ(u / σ(u))
};
inline constexpr Index kCellNumbers = 4;  // the kind, a, b and c

struct SmoothLaw {
  // A response a given the linear predictor b + u, without the factors that are free of u. Then a
  // measurement whose error bar a was worked out from its own value: the log of the real bar, or
  // its square, is quadratic in b + u · numbers[3].
  enum Kind : std::uint8_t {
    kLogistic,
    kPoisson,
    kNegativeBinomial,
    kGamma,
    kBeta,
    kLogBar,
    kSquaredBar
  };
  Kind kind;
  // A response's shape or precision; or the quadratic's coefficients, the scale and the least
  // square.
  const double* numbers;
};
inline constexpr Index kLawNumbers = 6;  // the kind and five numbers

struct SiteBlock {
  TermBlock gaussian;        // without exact columns
  Index n_columns;           // the first ones, which may hold sites
  const double* cells;       // (n_columns, kCellNumbers, kBumpRows)
  const double* laws;        // (n_columns, kLawNumbers)
  const double* bar_scales;  // (n_columns): the noise node's factors on a split normal's sds
  const double* to_columns;  // (triangle): lower triangular, from the values' coordinates
};

constexpr Index site_slopes_size(Index dim) { return dim + triangle(dim); }
constexpr Index site_bends_size(Index dim) { return dim + 2; }

struct SiteOps {
  // The term's density is norm · exp(exponent). `slopes` gets the gradient g of its log in the
  // mean, and then the triangle of minus the Hessian, P. As for a Gaussian, the gradient in the
  // covariance is ½ (g gᵀ − P). Unless it is null, `bends`, (n_columns, site_bends_size), gets for
  // each site the direction in which the mean moves it, and the third and fourth derivatives there.
  void (*evaluate)(const SiteBlock& block, const GaussianTerm& term, double* exponent, double* norm,
                   double* slopes, double* bends);
  // As FitOps::add_term_sums and FitOps::term_scores, for one term with these slopes.
  void (*add_sums)(Index dim, Index count, const double* slopes, const double* shares,
                   const double* weights, double* sums, double* pulls);
  void (*scores)(Index dim, Index count, const double* slopes, const double* shares, double* scores,
                 double* precisions);
};

extern const SiteOps kSiteOps;

}  // namespace mmdkit::simd
