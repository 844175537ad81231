// The parameters of a latent mixture. Its first columns x follow a Gaussian mixture. Each later
// column is a response, linear in all the columns before it. Exact covariates u shift them all:
//
//   x ~ Σₖ wₖ N(μₖ, Uₖ diag(σₖ)² Uₖᵀ),   y = α + βᵀx + σ e,   value = (x, y, …) + S u.
//
// θ lists the log odds of components 1 … K − 1 against component 0; then for each component μ and
// the lower triangle of U, with σ in place of its unit diagonal; then α, β and σ for each response;
// then S, row by row. The sign of a σ does not matter.
#pragma once

#include <Eigen/Core>
#include <vector>

#include "simd/fit_ops.hpp"

namespace mmdkit::models {

using RowMatrix = Eigen::Matrix<double, Eigen::Dynamic, Eigen::Dynamic, Eigen::RowMajor>;

// The joint law of all columns.
struct Components {
  Eigen::VectorXd weights;               // (K)
  RowMatrix means;                       // (K, dim)
  std::vector<Eigen::MatrixXd> factors;  // F, lower triangular, with covariance F Fᵀ
  RowMatrix shift;                       // S, (dim, covariates)
};

// One component of x.
struct Gaussian {
  double weight;
  Eigen::VectorXd mean;
  Eigen::MatrixXd covariance;
};

// How a component's joint law moves with its own parameters, and then with the responses'. Column j
// moves the mean by mean[j], and the covariance by left[j] right[j]ᵀ and its transpose.
struct Tangents {
  Eigen::MatrixXd mean;
  Eigen::MatrixXd left;
  Eigen::MatrixXd right;
  // What a σ or an entry of U adds to a column of F. The covariance's second derivative is twice
  // its outer product.
  Eigen::MatrixXd factor;

  // The chain rule, from gradients in the mean and in the covariance.
  [[nodiscard]] Eigen::VectorXd slopes(const Eigen::VectorXd& pull,
                                       const Eigen::MatrixXd& spread) const;
};

struct MixtureLayout {
  Index n_components;
  Index mixed;  // columns of x
  Index dim;
  Index n_covariates;

  [[nodiscard]] Index own_size() const { return mixed + triangle(mixed); }
  [[nodiscard]] Index component_begin(Index k) const { return n_components - 1 + k * own_size(); }
  [[nodiscard]] Index line_begin() const { return component_begin(n_components); }
  [[nodiscard]] Index line_size() const { return triangle(dim) - triangle(mixed) + dim - mixed; }
  [[nodiscard]] Index shift_begin() const { return line_begin() + line_size(); }
  [[nodiscard]] Index size() const { return shift_begin() + dim * n_covariates; }
  [[nodiscard]] std::vector<Index> sds() const;  // where θ holds a σ, in order

  [[nodiscard]] Components components(const double* theta) const;
  // With `squared`, derivatives are in each σ² and not in σ.
  [[nodiscard]] Tangents tangents(const double* theta, const Components& at, Index k,
                                  bool squared) const;

  [[nodiscard]] std::vector<Gaussian> parts(const double* theta) const;
  // The θ of these components of x, with the responses and the shift of `theta`.
  [[nodiscard]] Eigen::VectorXd with_parts(const double* theta,
                                           const std::vector<Gaussian>& parts) const;
};

}  // namespace mmdkit::models
