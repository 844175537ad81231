// The Brier score of logistic regression, with row weights 1 / (p(1 − p) + cushion) that follow the
// fit. Its stationary points are those of the MMD under the weights that they themselves give.
//
// With fixed weights the score often has no minimum when one class has few rows. Integrating the
// weight gives the loss ρ(q) of the observed class's probability q, which is nearly convex:
//
//   ρ′(q) = −(1 − q) / (q(1 − q) + cushion).
#pragma once

#include <vector>

#include "fit/objective.hpp"

namespace mmdkit::fit {

class LogisticObjective final : public Objective {
 public:
  // The log odds of a row's own class are margins[i] + covariates[i] · θ.
  LogisticObjective(std::vector<double> margins, std::vector<double> covariates,
                    std::vector<double> weights, double cushion);

  [[nodiscard]] Index n_params() const override { return std::ssize(covariates_) / n_rows(); }
  [[nodiscard]] Index n_rows() const override { return std::ssize(margins_); }
  [[nodiscard]] std::vector<double> evaluate(const double* theta) const override;
  void row_terms(const double* theta, double* out) const override;

 private:
  void add_row(const double* theta, Index row, double weight, double* out) const;

  std::vector<double> margins_;
  std::vector<double> covariates_;
  std::vector<double> weights_;  // of sum one
  double root_;                  // r, with q(1 − q) + cushion = (q + r)(1 + r − q)
};

}  // namespace mmdkit::fit
