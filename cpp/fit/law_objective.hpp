// The exact objective of one law on the line for all rows, seen through each row's noise.
#pragma once

#include <memory>

#include "fit/node_sums.hpp"
#include "fit/objective.hpp"

namespace mmdkit::fit {

// A row's self term depends on its error bar alone, and is interpolated between a few levels.
struct LineNoise {
  std::vector<Blur> once;      // the kernel with one error
  std::vector<Blur> twice;     // with the difference of two
  std::vector<double> errors;  // (rows) or (1)
  std::vector<double> levels;
  std::vector<double> shares;  // (errors, levels): interpolation weights
};

class LawObjective final : public Objective {
 public:
  LawObjective(std::shared_ptr<const models::NodeModel> model, std::vector<double> values,
               std::vector<double> weights, LineNoise noise);

  [[nodiscard]] Index n_params() const override { return model_->n_params(); }
  [[nodiscard]] Index n_rows() const override { return std::ssize(values_); }
  [[nodiscard]] std::vector<double> evaluate(const double* theta) const override;
  void row_terms(const double* theta, double* out) const override;

 private:
  [[nodiscard]] Index bar(Index row) const { return noise_.errors.size() == 1 ? 0 : row; }
  [[nodiscard]] double row_cost(const models::Nodes& nodes) const;
  [[nodiscard]] Index block_rows(const models::Nodes& nodes) const;
  [[nodiscard]] std::vector<NodeTerm> self_terms(const models::Nodes& nodes) const;
  void add_self(const std::vector<NodeTerm>& terms, const double* shares, double* out) const;
  void add_cross(const NodeTerm& term, double* out) const;

  std::shared_ptr<const models::NodeModel> model_;
  std::vector<double> values_;
  std::vector<double> weights_;  // of sum one
  LineNoise noise_;
  std::vector<double> mean_shares_;
};

}  // namespace mmdkit::fit
