#include "fit/logistic_objective.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <stdexcept>
#include <utility>

#include "parallel/blocks.hpp"

namespace mmdkit::fit {
namespace {

constexpr Index kBlockRows = 1024;
constexpr double kRowCost = 40;
// Solvers expect a curvature of about S / 4 for each unit of information, and L = S − 2C is ρ.
constexpr double kSelfTerm = 4;

}  // namespace

LogisticObjective::LogisticObjective(std::vector<double> margins, std::vector<double> covariates,
                                     std::vector<double> weights, double cushion)
    : margins_(std::move(margins)),
      covariates_(std::move(covariates)),
      weights_(std::move(weights)),
      root_(2 * cushion / (1 + std::sqrt(1 + 4 * cushion))) {
  if (margins_.empty() || weights_.size() != margins_.size() ||
      covariates_.size() % margins_.size() != 0) {
    throw std::invalid_argument("the margins, covariates and weights do not match");
  }
  const double total = std::reduce(weights_.begin(), weights_.end());
  for (double& weight : weights_) weight /= total;
}

void LogisticObjective::add_row(const double* theta, Index row, double weight, double* out) const {
  const Index p = n_params();
  const double* x = covariates_.data() + row * p;
  const double margin = std::transform_reduce(theta, theta + p, x, margins_[row]);
  const double odds = std::exp(-std::clamp(margin, -200.0, 200.0));
  const double q = 1 / (1 + odds);
  const double rest = odds * q;
  const double r = root_;
  const double loss = -((1 + r) * std::log(q + r) + r * std::log(rest + r)) / (1 + 2 * r);
  const double slope = -q * rest * rest / ((q + r) * (rest + r));
  out[0] += weight * kSelfTerm;
  out += 1 + p;
  out[0] += weight * (kSelfTerm - loss) / 2;
  for (Index j = 0; j < p; ++j) out[1 + j] -= weight * slope / 2 * x[j];
}

std::vector<double> LogisticObjective::evaluate(const double* theta) const {
  const auto visit = [&](Index block, int, double* partial) {
    const Index end = std::min((block + 1) * kBlockRows, n_rows());
    for (Index row = block * kBlockRows; row < end; ++row) {
      add_row(theta, row, weights_[row], partial);
    }
  };
  return parallel::sum_blocks(ceil_div(n_rows(), kBlockRows), 2 * (1 + n_params()),
                              kRowCost * n_rows(), visit);
}

void LogisticObjective::row_terms(const double* theta, double* out) const {
  const Index width = 2 * (1 + n_params());
  std::fill_n(out, width * n_rows(), 0.0);
  parallel::for_blocks(ceil_div(n_rows(), kBlockRows), kRowCost * n_rows(), [&](Index block, int) {
    const Index end = std::min((block + 1) * kBlockRows, n_rows());
    for (Index row = block * kBlockRows; row < end; ++row)
      add_row(theta, row, 1, out + width * row);
  });
}

}  // namespace mmdkit::fit
