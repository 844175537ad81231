// The likelihood of a LatentMixture seen through noise. It drives the search for starts, with a
// broad background density to absorb outliers, and gives posteriors after a fit.
#pragma once

#include "fit/bump_sums.hpp"

namespace mmdkit::fit {

class MixtureLikelihood {
 public:
  // `floor` is a variance added to each column, which bounds the likelihood.
  MixtureLikelihood(std::shared_ptr<const models::LatentMixture> model,
                    std::shared_ptr<const RowBlocks> rows, const std::vector<double>& floor,
                    NoiseNodes nodes, std::vector<double> map);

  [[nodiscard]] const models::LatentMixture& model() const { return *model_; }
  [[nodiscard]] Index n_rows() const { return rows_->n_rows(); }

  // Each row's log density, (n), and for each component its posterior probability and the
  // gradients of the log density in its mean and covariance, (n, K, component_size).
  void posterior(const double* theta, double* log_density, double* gradients) const;

  // The mean outer product of the rows' scores, (n_params, n_params).
  [[nodiscard]] Eigen::MatrixXd information(const double* theta, const double* background) const;

  // Raises the mean of log(density + background) by BFGS, until a step promises less than
  // `tolerance`. `units` holds each parameter's natural scale.
  void climb(Eigen::Ref<Eigen::VectorXd> theta, const double* background,
             const Eigen::VectorXd& units, double tolerance, Index max_steps) const;

 private:
  [[nodiscard]] BumpSums sums(const double* theta) const;
  double evaluate(const Eigen::VectorXd& theta, const double* background,
                  Eigen::VectorXd& gradient) const;
  void density(const BumpSums::Block& block, const double* background, double* out) const;

  std::shared_ptr<const models::LatentMixture> model_;
  std::shared_ptr<const RowBlocks> rows_;
  GaussianKernel kernel_;
  NoiseNodes nodes_;
  std::vector<double> map_;
};

}  // namespace mmdkit::fit
