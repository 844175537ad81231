// Draws from a latent mixture with at most one response; see models/mixture_layout.hpp.
#pragma once

#include "models/mixture_layout.hpp"
#include "models/model.hpp"

namespace mmdkit::models {

class LatentMixture final : public Model {
 public:
  // `covariates` is (rows, q), and q may be zero.
  LatentMixture(Index dim, Index n_components, bool response, RowMatrix covariates);

  [[nodiscard]] Index dim() const override { return dim_; }
  [[nodiscard]] Index n_params() const override { return layout().size(); }
  [[nodiscard]] Index strata() const override { return 2 * n_components_; }
  [[nodiscard]] Index conditional_rows() const override {
    return covariates_.cols() > 0 ? covariates_.rows() : 0;
  }
  void draw(const double* theta, Batch& batch) const override;
  void backward(const double* theta, const Batch& batch, const double* pull, const double* share,
                double* out) const override;

  [[nodiscard]] Index n_components() const { return n_components_; }
  [[nodiscard]] const RowMatrix& covariates() const { return covariates_; }
  [[nodiscard]] Components components(const double* theta) const {
    return layout().components(theta);
  }

  // A gradient in the components lists, for each, log w, the mean and F's triangle; then S.
  [[nodiscard]] Index component_size() const { return 1 + dim_ + triangle(dim_); }
  [[nodiscard]] Index shift_size() const { return dim_ * covariates_.cols(); }
  [[nodiscard]] Index n_features() const { return n_components_ * component_size() + shift_size(); }

  // The chain rule from such gradients, one a row of `features`, to θ. Overwrites `features`.
  void pull_back(const double* theta, const Components& at, Eigen::Ref<Eigen::MatrixXd> features,
                 Eigen::Ref<Eigen::MatrixXd> out) const;

 private:
  [[nodiscard]] MixtureLayout layout() const {
    return {n_components_, mixed_, dim_, covariates_.cols()};
  }
  [[nodiscard]] Eigen::MatrixXd lane_covariates(const Batch& batch) const;

  Index dim_;
  Index mixed_;  // columns other than the response
  Index n_components_;
  RowMatrix covariates_;
};

}  // namespace mmdkit::models
