// The exact objective of a LatentMixture, in time linear in the number of rows.
#pragma once

#include "fit/bump_sums.hpp"
#include "fit/objective.hpp"

namespace mmdkit::fit {

class MixtureObjective final : public Objective {
 public:
  // `nodes` describes the noise of one draw and `pair_nodes` that of a difference of two.
  // The self term depends on a row through its error bar alone, so `evaluate` takes it over
  // `self_rows`, in which rows with similar error bars may be merged.
  MixtureObjective(std::shared_ptr<const models::LatentMixture> model,
                   std::shared_ptr<const RowBlocks> rows,
                   std::shared_ptr<const RowBlocks> self_rows, GaussianKernel kernel,
                   NoiseNodes nodes, NoiseNodes pair_nodes, std::vector<double> map);

  [[nodiscard]] Index n_params() const override { return model_->n_params(); }
  [[nodiscard]] Index n_rows() const override { return rows_->n_rows(); }
  [[nodiscard]] std::vector<double> evaluate(const double* theta) const override;
  void row_terms(const double* theta, double* out) const override;

 private:
  [[nodiscard]] BumpSums sums(const double* theta, Slots slots) const;
  [[nodiscard]] Eigen::VectorXd cross_term(const double* theta) const;

  std::shared_ptr<const models::LatentMixture> model_;
  std::shared_ptr<const RowBlocks> rows_;
  std::shared_ptr<const RowBlocks> self_rows_;
  GaussianKernel kernel_;
  NoiseNodes nodes_;
  NoiseNodes pair_nodes_;
  std::vector<double> map_;
};

}  // namespace mmdkit::fit
