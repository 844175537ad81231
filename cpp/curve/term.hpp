// One Gaussian component of the true covariates t, given one Gaussian reading x of them.
//
// With t ~ N(μ, Σ) and x ~ N(t, N), let A = (Σ + N)⁻¹, g = A (x − μ) and R = N A. Then x has the
// density N(x; μ, A⁻¹), and t given x has the mean μ + Σ g and the covariance R Σ = L Lᵀ.
#pragma once

#include <array>

#include "simd/table.hpp"

namespace mmdkit::curve {

inline constexpr Index kMostNoisy = 12;
// Only the first m, or m², entries are used. Matrices are stored by rows.
using Vector = std::array<double, kMostNoisy>;
using Matrix = std::array<double, kMostNoisy * kMostNoisy>;

class Term {
 public:
  // `gap` is x − μ. `turn` is a symmetric orthogonal H. L is H times a lower triangular matrix, so
  // only its first column moves t along H's first column.
  void set(Index m, const double* gap, const double* covariance, const double* noise,
           const double* turn);

  // Adds the gradients in μ and Σ of: share · log density + in_meanᵀ mean + ⟨in_root, L⟩.
  void add_gradient(double share, const double* in_mean, const double* in_root, double* of_mean,
                    double* of_covariance) const;

  double log_density;  // of x
  Vector move;         // Σ g
  Matrix root;         // L

 private:
  Index m_;
  const double* turn_;
  Vector pull_;       // g
  Matrix precision_;  // A
  Matrix kept_;       // R
  Matrix lower_;      // H L
};

}  // namespace mmdkit::curve
