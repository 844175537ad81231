// Bumps whose covariance is the same in every row, as when rows share one error bar or have none.
// Each is inverted once, and a row then costs one exponential: the gradients follow from the
// weighted moments Σ φ, Σ φ r and Σ φ r rᵀ.
#pragma once

#include <Eigen/Core>
#include <vector>

#include "simd/fit_ops.hpp"

namespace mmdkit::fit {

class SharedBumps {
 public:
  // `noise` is the triangle of the rows' error covariance, with stride kBumpRows. No node may have
  // a bias.
  SharedBumps(Index dim, const std::vector<simd::Bump>& bumps,
              const std::vector<simd::NoiseNode>& nodes, const std::vector<double>& map,
              const double* noise);

  [[nodiscard]] Index size() const { return std::ssize(heights_); }
  [[nodiscard]] Index n_moments() const { return size() * (1 + dim_ + triangle(dim_)); }

  // `values` is (dim, kBumpRows), and `count` a multiple of kPad.
  void add_moments(const double* values, const double* weights, Index count, double* moments) const;

  // One row of `n_features`: each slot's value and its gradients in the mean and the covariance.
  [[nodiscard]] Eigen::MatrixXd features(const double* moments, Index n_features) const;

 private:
  Index dim_;
  std::vector<Index> slots_;
  std::vector<double> heights_;  // over |A|^½
  std::vector<double> shapes_;   // each bump's mean, then the triangle of A⁻¹
};

}  // namespace mmdkit::fit
