// The exact objective of a law that follows covariates (Alquier & Gerber 2024).
//
// Row j's terms are  Σᵢ cᵢⱼ E k(Yᵢ, Yⱼ′)  and  Σᵢ cᵢⱼ E k(Yᵢ, yⱼ), over its partners i. For θ̃ a row
// is its own only partner. For θ̂, cᵢⱼ holds the kernel on the covariates. Gradients are taken
// through Yᵢ alone, and doubled in the self term: their total is right because pairs come in both
// orders, and a row's score is then all that its own response adds to the gradient.
#pragma once

#include <memory>

#include "fit/node_sums.hpp"
#include "fit/objective.hpp"

namespace mmdkit::fit {

// Row j's partners are entries [starts[j], starts[j + 1]). All are empty for θ̃.
struct Partners {
  std::vector<Index> starts;
  std::vector<Index> rows;
  std::vector<double> weights;
};

class RegressionObjective final : public Objective {
 public:
  RegressionObjective(std::shared_ptr<const models::NodeModel> model, std::vector<double> values,
                      std::vector<double> weights, std::vector<Blur> kernel, Partners partners);

  [[nodiscard]] Index n_params() const override { return model_->n_params(); }
  [[nodiscard]] Index n_rows() const override { return std::ssize(values_); }
  [[nodiscard]] std::vector<double> evaluate(const double* theta) const override;
  void row_terms(const double* theta, double* out) const override;

 private:
  struct Workspace;

  void tabulate_grams();
  void add_pair(Index i, Index j, double weight, Workspace& work, double* out) const;
  void add_row(const double* theta, Index row, double weight, Workspace& work, double* out) const;

  std::shared_ptr<const models::NodeModel> model_;
  std::vector<double> values_;
  std::vector<double> weights_;  // of sum one
  std::vector<Blur> kernel_;
  Partners partners_;
  std::vector<std::vector<double>> grams_;  // of each rule's nodes, where they stay put
  double cost_;
  Index block_rows_;
};

}  // namespace mmdkit::fit
