// θ̃ for a Gaussian response, in closed form and vectorised over rows. Under a kernel term of
// variance h², a row with residual r has
//
//   S = h / √(h² + 2σ²)   and   C = h / √(h² + σ²) · exp(−r² / 2(h² + σ²)).
#pragma once

#include <Eigen/Core>
#include <array>
#include <vector>

#include "fit/node_sums.hpp"
#include "fit/objective.hpp"

namespace mmdkit::fit {

class GaussianRegressionObjective final : public Objective {
 public:
  // If the sd is free, θ begins with σ / sd. The rest of θ lowers residual i by covariates[i] · θ.
  GaussianRegressionObjective(std::vector<double> residuals, std::vector<double> covariates,
                              std::vector<double> weights, const std::vector<Blur>& kernel,
                              double sd, bool free_sd);

  [[nodiscard]] Index n_params() const override { return first_slope_ + columns_; }
  [[nodiscard]] Index n_rows() const override { return std::ssize(residuals_); }
  [[nodiscard]] std::vector<double> evaluate(const double* theta) const override;
  void row_terms(const double* theta, double* out) const override;

 private:
  static constexpr Index kBlockRows = 512;
  using Design = Eigen::Map<const Eigen::MatrixXd>;  // a column for each row

  // For each row of a block: C, and its derivatives in the row's mean and in σ².
  struct Cross {
    Index count;
    std::array<double, 3 * kBlockRows> sums;
    [[nodiscard]] Eigen::Map<const Eigen::VectorXd> field(Index which) const {
      return {&sums[which * padded(count)], count};
    }
  };

  [[nodiscard]] double variance(const double* theta) const;
  [[nodiscard]] double variance_slope(const double* theta) const;
  [[nodiscard]] Design design(Index block) const;
  [[nodiscard]] Cross cross(const double* theta, Index block) const;
  void write_self(const double* theta, double* out) const;

  std::vector<double> residuals_;
  std::vector<double> covariates_;
  std::vector<double> weights_;  // of sum one
  std::vector<simd::Probe> kernel_;
  double sd_;
  Index first_slope_;
  Index columns_ = 0;
};

}  // namespace mmdkit::fit
