// A latent mixture's log likelihood, its derivatives, and what it says about each row.
// likelihood/terms.hpp gives the density.
#pragma once

#include <utility>

#include "likelihood/terms.hpp"

namespace mmdkit::likelihood {

// Weighted sums over the rows. In component k, a row has posterior probability γ, inverse
// covariance P, and g = P (value − mean).
struct Sums {
  double log_likelihood;  // without the background's normalising constant
  models::Components at;
  Eigen::VectorXd counts;                   // Σ γ, (K)
  Eigen::MatrixXd pulls;                    // Σ γ g, (dim, K): the gradient in the mean
  std::vector<Eigen::MatrixXd> spreads;     // ½ Σ γ (g gᵀ − P): the gradient in the covariance
  std::vector<Eigen::MatrixXd> precisions;  // Σ γ P
  Eigen::MatrixXd shift;                    // the gradient in S, transposed
  Eigen::VectorXd cells;                    // Σ of the background's posterior probability
};

// Both in θ with its sds squared.
struct Curvature {
  // Minus the Hessian. A variance gets no less than its expected curvature, since at a bound of
  // zero the likelihood need not be concave in it.
  Eigen::MatrixXd information;
  Eigen::MatrixXd scores;  // Σ weight · score scoreᵀ
};

class Likelihood {
 public:
  Likelihood(Rows rows, Eigen::VectorXd floor) : rows_(std::move(rows)), floor_(std::move(floor)) {}

  [[nodiscard]] const Rows& rows() const { return rows_; }
  [[nodiscard]] const Eigen::VectorXd& floor() const { return floor_; }

  [[nodiscard]] Sums sums(const Estimate& at) const;
  [[nodiscard]] Curvature curvature(const Estimate& at) const;
  // Each row's gradient of its log density, (n, size), in θ with its sds squared.
  void row_scores(const Estimate& at, double* scores) const;
  void set_scatter(const double* scatter) { rows_.set_scatter(scatter); }
  void set_weights(const double* weights) { rows_.set_weights(weights); }

  // Each row's log density and the background's share of it. Unless it is null, `memberships`,
  // (n, K), gets the components' shares.
  void posterior(const Estimate& at, double* log_density, double* outlier,
                 double* memberships) const;
  // The posterior means and variances of map · (value − S u), both (n, rows of `map`).
  void moments(const Estimate& at, const RowMatrix& map, double* means, double* variances) const;

 private:
  Rows rows_;
  Eigen::VectorXd floor_;
};

// The gradient of the log likelihood in θ.
Eigen::VectorXd gradient(const Estimate& at, const Sums& sums);

}  // namespace mmdkit::likelihood
