#include "fit/gaussian_regression_objective.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <stdexcept>
#include <utility>

#include "parallel/blocks.hpp"

namespace mmdkit::fit {

using Eigen::Map;
using Eigen::VectorXd;
using Self = GaussianRegressionObjective;

Self::GaussianRegressionObjective(std::vector<double> residuals, std::vector<double> covariates,
                                  std::vector<double> weights, const std::vector<Blur>& kernel,
                                  double sd, bool free_sd)
    : residuals_(std::move(residuals)),
      covariates_(std::move(covariates)),
      weights_(std::move(weights)),
      sd_(sd),
      first_slope_(free_sd ? 1 : 0) {
  if (residuals_.empty() || weights_.size() != residuals_.size() ||
      covariates_.size() % residuals_.size() != 0) {
    throw std::invalid_argument("the residuals, covariates and weights do not match");
  }
  columns_ = std::ssize(covariates_) / std::ssize(residuals_);
  const double total = std::reduce(weights_.begin(), weights_.end());
  for (double& weight : weights_) weight /= total;
  for (const Blur& blur : kernel) kernel_.push_back({blur.weight, 0, blur.variance});
}

double Self::variance(const double* theta) const {
  return std::pow(first_slope_ > 0 ? sd_ * theta[0] : sd_, 2);
}

double Self::variance_slope(const double* theta) const { return 2 * sd_ * sd_ * theta[0]; }

Self::Design Self::design(Index block) const {
  const Index first = block * kBlockRows;
  return {covariates_.data() + first * columns_, columns_, std::min(kBlockRows, n_rows() - first)};
}

Self::Cross Self::cross(const double* theta, Index block) const {
  const Design rows = design(block);
  const Map<const VectorXd> slopes(theta + first_slope_, columns_);
  std::array<double, kBlockRows> means{};
  std::array<double, kBlockRows> variances;
  variances.fill(variance(theta));
  for (Index i = 0; i < rows.cols(); ++i) {
    means[i] = rows.col(i).dot(slopes) - residuals_[block * kBlockRows + i];
  }
  Cross found{rows.cols(), {}};
  simd::active().models->add_probes(means.data(), variances.data(), found.count, kernel_.data(),
                                    std::ssize(kernel_), found.sums.data());
  return found;
}

void Self::write_self(const double* theta, double* out) const {
  std::fill_n(out, 1 + n_params(), 0.0);
  for (const simd::Probe& term : kernel_) {
    const double total = term.variance + 2 * variance(theta);
    const double value = term.weight / std::sqrt(total);
    out[0] += value;
    if (first_slope_ > 0) out[1] -= value / total * variance_slope(theta);
  }
}

std::vector<double> Self::evaluate(const double* theta) const {
  const Index width = 1 + n_params();
  const auto visit = [&](Index block, int, double* partial) {
    const Cross found = cross(theta, block);
    const Design rows = design(block);
    const Map<const VectorXd> weights(&weights_[block * kBlockRows], found.count);
    double* out = partial + width;
    out[0] = weights.dot(found.field(0));
    if (first_slope_ > 0) out[1] = weights.dot(found.field(2)) * variance_slope(theta);
    Map<VectorXd> gradient(out + 1 + first_slope_, columns_);
    for (Index i = 0; i < found.count; ++i)
      gradient += weights[i] * found.field(1)[i] * rows.col(i);
  };
  const double cost = n_rows() * (4.0 * kernel_.size() + columns_);
  std::vector<double> terms =
      parallel::sum_blocks(ceil_div(n_rows(), kBlockRows), 2 * width, cost, visit);
  write_self(theta, terms.data());
  return terms;
}

void Self::row_terms(const double* theta, double* out) const {
  const Index width = 1 + n_params();
  std::vector<double> self(width);
  write_self(theta, self.data());
  parallel::for_blocks(
      ceil_div(n_rows(), kBlockRows), 4.0 * width * n_rows(), [&](Index block, int) {
        const Cross found = cross(theta, block);
        const Design rows = design(block);
        for (Index i = 0; i < found.count; ++i) {
          double* row =
              std::copy(self.begin(), self.end(), out + 2 * width * (block * kBlockRows + i));
          row[0] = found.field(0)[i];
          if (first_slope_ > 0) row[1] = found.field(2)[i] * variance_slope(theta);
          Map<VectorXd>(row + 1 + first_slope_, columns_) = found.field(1)[i] * rows.col(i);
        }
      });
}

}  // namespace mmdkit::fit
