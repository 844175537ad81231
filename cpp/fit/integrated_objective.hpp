// SGD's objective for a LatentMixture under a Gaussian kernel. Only the noise is drawn; the latent
// value is integrated out, as E k(T + e, x) = E k(T, x − e) is a bump at x − e. In directions that
// the data determine poorly, this has about a thousandth of the variance of drawing T too.
#pragma once

#include "fit/bump_sums.hpp"
#include "fit/noisy_draws.hpp"
#include "fit/objective.hpp"

namespace mmdkit::fit {

class IntegratedObjective final : public StochasticObjective {
 public:
  // `rows` must carry no noise of their own, and `noise` must be native and without a trend.
  // `evaluate` and `row_terms` average `passes` draws for each row.
  IntegratedObjective(std::shared_ptr<const models::LatentMixture> model,
                      std::shared_ptr<const RowBlocks> rows, GaussianKernel kernel,
                      std::shared_ptr<const NoisyDraws> noise, std::uint64_t seed, Index passes);

  [[nodiscard]] Index n_params() const override { return model_->n_params(); }
  [[nodiscard]] Index n_rows() const override { return rows_->n_rows(); }
  [[nodiscard]] std::vector<double> evaluate(const double* theta) const override;
  void row_terms(const double* theta, double* out) const override;
  [[nodiscard]] Index steps_per_epoch() const override;
  [[nodiscard]] std::vector<double> step(const double* theta, double inlier_fraction,
                                         Index index) const override;
  [[nodiscard]] std::shared_ptr<StochasticObjective> twin() const override;

 private:
  [[nodiscard]] BumpSums sums(const double* theta, Slots slots) const;
  [[nodiscard]] const std::vector<double>& errors(random::Key key, Index first, Index count) const;
  void move(Slots slots, const std::vector<double>& errors, Index count, double* values) const;
  [[nodiscard]] BumpSums::Walk noisy(Slots slots, random::Key key) const;
  // S and C with their gradients, in columns, from one draw for each row of some blocks.
  [[nodiscard]] Eigen::MatrixX2d terms(const double* theta, random::Key key, Index first_block,
                                       Index stride) const;

  std::shared_ptr<const models::LatentMixture> model_;
  std::shared_ptr<const RowBlocks> rows_;
  GaussianKernel kernel_;
  std::shared_ptr<const NoisyDraws> noise_;
  random::Key key_;
  Index passes_;
  NoiseNodes no_nodes_;
  std::vector<double> no_map_;
};

}  // namespace mmdkit::fit
