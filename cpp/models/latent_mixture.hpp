// A Gaussian mixture whose last column may be a linear response, with means that shift linearly
// with exact covariates u:
//
//   x ~ Σₖ wₖ N(μₖ, Uₖ diag(σₖ)² Uₖᵀ),   y = α + βᵀx + σ e,   value = (x, y) + S u.
//
// θ lists the log odds of components 1 … K − 1 against component 0; then for each component μ and
// the lower triangle of U, with σ in place of its unit diagonal; then α, β and σ if there is a
// response; then S, row by row. The sign of a σ does not matter.
#pragma once

#include <Eigen/Core>
#include <vector>

#include "models/model.hpp"
#include "simd/fit_ops.hpp"

namespace mmdkit::models {

using RowMatrix = Eigen::Matrix<double, Eigen::Dynamic, Eigen::Dynamic, Eigen::RowMajor>;

// The joint law of (x, y).
struct Components {
  Eigen::VectorXd weights;               // (K)
  RowMatrix means;                       // (K, dim)
  std::vector<Eigen::MatrixXd> factors;  // F, lower triangular, with covariance F Fᵀ
  RowMatrix shift;                       // S, (dim, covariates)
};

class LatentMixture final : public Model {
 public:
  // `covariates` is (rows, q), and q may be zero.
  LatentMixture(Index dim, Index n_components, bool response, RowMatrix covariates);

  [[nodiscard]] Index dim() const override { return dim_; }
  [[nodiscard]] Index n_params() const override { return shift_begin() + shift_size(); }
  [[nodiscard]] Index strata() const override { return 2 * n_components_; }
  [[nodiscard]] Index conditional_rows() const override {
    return covariates_.cols() > 0 ? covariates_.rows() : 0;
  }
  void draw(const double* theta, Batch& batch) const override;
  void backward(const double* theta, const Batch& batch, const double* pull, const double* share,
                double* out) const override;

  [[nodiscard]] Index n_components() const { return n_components_; }
  [[nodiscard]] const RowMatrix& covariates() const { return covariates_; }
  [[nodiscard]] Components components(const double* theta) const;

  // A gradient in the components lists, for each, log w, the mean and F's triangle; then S.
  [[nodiscard]] Index component_size() const { return 1 + dim_ + triangle(dim_); }
  [[nodiscard]] Index shift_size() const { return dim_ * covariates_.cols(); }
  [[nodiscard]] Index n_features() const { return n_components_ * component_size() + shift_size(); }

  // The chain rule from such gradients, one a row of `features`, to θ. Overwrites `features`.
  void pull_back(const double* theta, const Components& at, Eigen::Ref<Eigen::MatrixXd> features,
                 Eigen::Ref<Eigen::MatrixXd> out) const;

 private:
  [[nodiscard]] Index component_begin(Index k) const {
    return n_components_ - 1 + k * (mixed_ + triangle(mixed_));
  }
  [[nodiscard]] Index line_begin() const { return component_begin(n_components_); }
  [[nodiscard]] Index shift_begin() const {
    return line_begin() + (mixed_ < dim_ ? mixed_ + 2 : 0);
  }
  [[nodiscard]] Eigen::MatrixXd lane_covariates(const Batch& batch) const;

  Index dim_;
  Index mixed_;  // columns other than the response
  Index n_components_;
  RowMatrix covariates_;
};

}  // namespace mmdkit::models
