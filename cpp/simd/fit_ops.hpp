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
// R its root and W the map to the fit's coordinates, it has mean offset + W R bias and
// covariance spread + W (N ∘ scale) Wᵀ. It acts on bumps [first, last).
struct NoiseNode {
  Index first;
  Index last;
  double weight;
  const double* scale;   // (triangle)
  const double* spread;  // (triangle)
  const double* offset;  // (dim)
  const double* bias;    // (dim), or null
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
  const NoiseNode* nodes;
  Index n_nodes;
  const double* lift;  // (rows), added to each exponent; or null
};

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
  // The smallest ½ rᵀA⁻¹r of each row: the lift that keeps a far row's bumps from underflowing.
  void (*nearest_bump)(const BumpBlock& block, double* out);
  // For bumps exp(−½ rᵀPr), each given in `shapes` by its mean and the triangle of P, adds the
  // rows' weighted sums of φ, φ r and φ r rᵀ to `moments`, (bumps, 1 + dim + triangle).
  void (*add_moments)(Index dim, const double* shapes, Index n_bumps, const double* values,
                      const double* weights, Index count, double* moments);
  // totals[f] += Σ weights[i] · rows[f][i], for rows of stride kBumpRows.
  void (*add_weighted)(const double* rows, Index n_features, const double* weights, Index count,
                       double* totals);
  // Returns Σ weights[i] · log density[i], and replaces density[i] by weights[i] / density[i].
  double (*log_likelihood)(const double* weights, double* density, Index count);
  // out[i] += a · x[i] and out[i] += a · x[i] · y[i], for a count that is a multiple of kPad.
  void (*add_scaled)(double a, const double* x, Index count, double* out);
  void (*add_product)(double a, const double* x, const double* y, Index count, double* out);
  void (*draw_gradients)(const Kernel& kernel, const DrawGroups& groups, const DrawGradients& out);
};

extern const FitOps kFitOps;

}  // namespace simd
}  // namespace mmdkit
