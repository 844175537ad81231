// The per-row work of the two solvers. Arrays hold one quantity after another, each across rows.
// A symmetric matrix is its lower triangle, row by row.
#pragma once

#include "kernel/kernel.hpp"
#include "simd/table.hpp"

namespace mmdkit {

constexpr Index triangle(Index d) { return d * (d + 1) / 2; }
constexpr Index lower(Index i, Index j) { return i >= j ? triangle(i) + j : triangle(j) + i; }

namespace simd {

// One Gaussian bump: height · |A|^(−½) · exp(−½ rᵀA⁻¹r), where a row's r is its value less the
// mean, and A is the covariance. A NoiseNode adds to both.
struct Bump {
  Index slot;
  double height;
  const double* mean;        // (dim)
  const double* covariance;  // (triangle)
};

// One Gaussian in the mixture that stands for a row's noise. With N the row's error covariance,
// R its root and W the map to the fit's coordinates, it has mean W R bias and covariance
// W (N ∘ scale) Wᵀ.
struct NoiseNode {
  double weight;
  const double* scale;  // (triangle)
  const double* bias;   // (dim), or null
};

inline constexpr Index kBumpRows = 64;  // the stride of every per-row array in a BumpBlock

struct BumpBlock {
  Index dim;
  Index count;           // a multiple of kPad
  const double* values;  // (dim, rows)
  const double* noise;   // (triangle, rows)
  const double* roots;   // (dim, dim, rows); read only by a node with a bias
  const double* map;     // (triangle), lower triangular
  const Bump* bumps;
  Index n_bumps;
  const NoiseNode* nodes;
  Index n_nodes;
};

// One Gaussian of a noisy mixture's density. Its first columns are noisy, and each row adds its own
// covariance to theirs. The others are exact, with covariance L Lᵀ, and are factorised once:
// v = L⁻¹ (value − mean) moves the mean of the noisy columns by gain · v.
struct GaussianTerm {
  double log_height;         // of the weight, |L|⁻¹ and the powers of 2π
  const double* mean;        // (noisy + exact)
  const double* covariance;  // (triangle(noisy)), given the exact columns
  const double* root;        // (triangle(exact)): L, with its diagonal inverted
  const double* gain;        // (exact, noisy)
};

struct TermBlock {
  Index noisy;
  Index exact;
  Index count;           // a multiple of kPad
  const double* values;  // (noisy + exact, kBumpRows)
  const double* noise;   // (triangle(noisy), kBumpRows)
};

// A term's share of a row counts as zero below this, which lets most of a large mixture be skipped.
inline constexpr double kNegligible = 1e-10;
constexpr Index term_sums_size(Index dim, Index noisy) {
  return 1 + dim + triangle(dim) + triangle(noisy);
}

// Groups of model draws. Each lane has two independent sets of `half` weighted draws, and
// `n_targets` data rows.
struct DrawGroups {
  Index count;  // lanes, a multiple of kPad
  Index half;
  Index n_targets;
  const double* draws;           // (dim, 2 half, count)
  const double* draw_weights;    // (2 half)
  const double* targets;         // (dim, n_targets, count)
  const double* target_weights;  // (n_targets, count)
};

// Of T = self_factor · self + cross_factor · cross. A part whose factor is zero is skipped.
struct DrawGradients {
  double self_factor;
  double cross_factor;
  double* self;   // (count): Σ wₐ w_b k(a, b) between the sets, times the lane's target weight
  double* cross;  // (count): ½ Σ wₐ w_t k(a, t)
  double* pull;   // (dim, 2 half, count): ∂T/∂draw
  double* share;  // (2 half, count): ∂T/∂log wₐ
};

struct FitOps {
  // Adds each bump's value and its derivatives in the mean and the covariance to the bump's
  // slot of `out`, (slots, 1 + dim + triangle, rows).
  void (*add_bumps)(const BumpBlock& block, double* out);
  // For bumps exp(−½ rᵀPr), each given in `shapes` by its mean and the triangle of P, adds the
  // rows' weighted sums of φ, φ r and φ r rᵀ to `moments`, (bumps, 1 + dim + triangle).
  void (*add_moments)(Index dim, const double* shapes, Index n_bumps, const double* values,
                      const double* weights, Index count, double* moments);
  // totals[f] += Σ weights[i] · rows[f][i], for rows of stride kBumpRows.
  void (*add_weighted)(const double* rows, Index n_features, const double* weights, Index count,
                       double* totals);
  // out[i] += a · x[i] and out[i] += a · x[i] · y[i], for a count that is a multiple of kPad.
  void (*add_scaled)(double a, const double* x, Index count, double* out);
  void (*add_product)(double a, const double* x, const double* y, Index count, double* out);
  void (*draw_gradients)(const Kernel& kernel, const DrawGroups& groups, const DrawGradients& out);

  // A term's density is norm · exp(exponent). Both are (terms, kBumpRows).
  void (*term_exponents)(const TermBlock& block, const GaussianTerm* terms, Index n_terms,
                         double* exponents, double* norms);
  // Replaces the exponents, and the background's log density, by their shares of each row.
  void (*normalise_terms)(double* exponents, const double* norms, Index n_terms, Index count,
                          double* background, double* log_density);
  // With P the inverse covariance of a row and g = P (value − mean), adds for each term the sums of
  // weight · share times 1, g, g gᵀ and the noisy columns' P to `sums`, (terms, term_sums_size).
  // Unless it is null, `pulls`, (dim, kBumpRows), gets each row's part of the second.
  void (*add_term_sums)(const TermBlock& block, const GaussianTerm* terms, Index n_terms,
                        const double* shares, const double* weights, double* sums, double* pulls);
  // For a block without exact columns: each row's P, and the gradient of the term's log density in
  // its log weight, its mean and its covariance's triangle, (1 + dim + triangle, kBumpRows).
  void (*term_scores)(const TermBlock& block, const GaussianTerm& term, const double* shares,
                      double* scores, double* precisions);
  // out[j · stride + i] += Σ weights · aᵢ · bⱼ, over columns of kBumpRows numbers.
  void (*add_gram)(const double* a, Index n_a, const double* b, Index n_b, const double* weights,
                   double* out, Index stride);
};

extern const FitOps kFitOps;

}  // namespace simd
}  // namespace mmdkit
