#include "likelihood/selected.hpp"

#include <algorithm>
#include <cmath>
#include <stdexcept>
#include <tuple>
#include <utility>

namespace mmdkit::likelihood {

using Eigen::MatrixXd;
using Eigen::VectorXd;

namespace {

constexpr double kLargestTilt = 6;  // in a log variance, which only a remote row reaches
// Times the prior's penalty: the precision that holds a tilt near the pilot, where contrasts serve.
constexpr double kTiltStiffness = 80;

// log(exp(a) + exp(b)), and the first term's share of that sum.
std::pair<double, double> add(double a, double b) {
  const double lesser = std::exp(-std::abs(a - b));
  return {std::max(a, b) + std::log1p(lesser), (a > b ? 1 : lesser) / (1 + lesser)};
}

}  // namespace

Groups::Groups(const Estimate& pilot, Likelihood rows, std::vector<Index> parents,
               const VectorXd& offsets, VectorXd scatter, RowMatrix features)
    : rows_(std::move(rows)),
      parents_(std::move(parents)),
      offsets_(VectorXd::Zero(offsets.size())),
      scatter_(std::move(scatter)),
      features_(std::move(features)) {
  const Index n = rows_.rows().size();
  bool sound = std::ssize(parents_) == n && offsets_.size() == n && features_.rows() == n &&
               (n_tilts() == 0 || (scatter_.size() == n && rows_.rows().scatter(0) != nullptr));
  std::vector<bool> met(n);
  for (Index row = 0; sound && row < n; ++row) {
    const Index parent = parents_[row];
    if (row % kBumpRows > 0 && parent == parents_[row - 1]) continue;
    sound = parent >= 0 && parent < n && !met[parent];
    if (sound) met[parent] = true;
    ++n_observations_;
  }
  if (!sound || *std::max_element(parents_.begin(), parents_.end()) >= n_observations_)
    throw std::invalid_argument("the rows do not form groups");
  offsets_ = offsets - weigh(pilot).log_terms;
}

Groups::Weighed Groups::weigh(const Estimate& at) {
  const Index n = std::ssize(parents_);
  Weighed found{VectorXd(n), VectorXd::Constant(n_observations_, -HUGE_VAL), VectorXd(n), {}};
  if (n_tilts() > 0) {  // the rows hold what it adds to θ's own
    const double held = std::pow(at.theta[at.layout.shift_begin() - 1], 2);
    const Eigen::ArrayXd logs = features_ * at.tilt;
    const Eigen::ArrayXd scatter =
        scatter_.array() * logs.min(kLargestTilt).max(-kLargestTilt).exp();
    found.stretch = (logs.abs() < kLargestTilt).select(scatter, 0);
    rows_.set_scatter(VectorXd(scatter - held).data());
  }
  rows_.posterior(at, found.log_terms.data(), found.shares.data(), nullptr);
  found.log_terms += offsets_;
  VectorXd& tops = found.log_sums;
  for (Index row = 0; row < n; ++row)
    tops[parents_[row]] = std::max(tops[parents_[row]], found.log_terms[row]);
  for (Index row = 0; row < n; ++row)
    found.shares[row] = found.log_terms[row] - tops[parents_[row]];
  found.shares = found.shares.array().exp();
  VectorXd totals = VectorXd::Zero(n_observations_);
  for (Index row = 0; row < n; ++row) totals[parents_[row]] += found.shares[row];
  found.shares = spread(found, totals.cwiseInverse());
  found.log_sums.array() += totals.array().log();
  return found;
}

VectorXd Groups::spread(const Weighed& at, const VectorXd& weights) const {
  VectorXd found = at.shares;
  for (Index row = 0; row < found.size(); ++row) found[row] *= weights[parents_[row]];
  return found;
}

RowMatrix Groups::scores(const Estimate& at, const Weighed& weighed) const {
  RowMatrix found = RowMatrix::Zero(n_observations_, at.theta.size() + n_tilts());
  rows_.visit_row_scores(at, [&](Index first, const Eigen::Ref<const MatrixXd>& scores) {
    for (Index i = 0; i < scores.rows(); ++i)
      found.row(parents_[first + i]).head(scores.cols()) +=
          weighed.shares[first + i] * scores.row(i);
  });
  if (n_tilts() == 0) return found;
  const VectorXd slopes = rows_.scatter_scores(at).cwiseProduct(weighed.stretch);
  for (Index row = 0; row < slopes.size(); ++row)
    found.row(parents_[row]).tail(n_tilts()) +=
        weighed.shares[row] * slopes[row] * features_.row(row);
  return found;
}

VectorXd Groups::add_tilt_gradient(const Estimate& at, const Weighed& weighed,
                                   const VectorXd& row_weights, Sums& sums) const {
  const VectorXd slopes = rows_.scatter_scores(at).cwiseProduct(weighed.stretch);
  const VectorXd weighted = slopes.cwiseProduct(row_weights);
  sums.tilt += features_.transpose() * weighted;
  return features_.cwiseAbs2().transpose() * slopes.cwiseProduct(weighted);
}

SelectedLikelihood::SelectedLikelihood(Groups own, Groups contrasts, Observations observations)
    : own_(std::move(own)),
      contrasts_(std::move(contrasts)),
      observations_(std::move(observations)) {
  const Index n = own_.n_observations();
  const std::vector<Index>& cells = observations_.cells;
  const auto in_range = [](Index cell) { return cell >= 0 && cell <= kMostCells; };
  if (contrasts_.n_observations() != n || observations_.weights.size() != n ||
      std::ssize(cells) != n || observations_.log_background.size() != n ||
      observations_.own_offsets.size() != n ||
      observations_.drawn.size() != std::ssize(contrasts_.parents()) ||
      contrasts_.n_tilts() != n_tilts() || !std::all_of(cells.begin(), cells.end(), in_range)) {
    throw std::invalid_argument("the rows and the contrasts do not match");
  }
  n_cells_ = *std::max_element(cells.begin(), cells.end()) + 1;
}

SelectedLikelihood::Weighed SelectedLikelihood::weigh(const Estimate& at) const {
  const Index n = own_.n_observations();
  Weighed found{own_.weigh(at), contrasts_.weigh(at), VectorXd(n), VectorXd(n), VectorXd(n)};
  for (Index i = 0; i < n; ++i) {
    const auto [log_sum, others] =
        add(found.contrasts.log_sums[i], found.own.log_sums[i] + observations_.own_offsets[i]);
    const double odds = at.log_odds[std::min(observations_.cells[i], at.log_odds.size() - 1)];
    std::tie(found.log_density[i], found.inliers[i]) =
        add(found.own.log_sums[i] - log_sum, observations_.log_background[i] + odds);
    found.others[i] = others;
  }
  return found;
}

Sums SelectedLikelihood::sums(const Estimate& at) const {
  const Weighed weighed = weigh(at);
  const VectorXd weights =
      observations_.weights.cwiseProduct(weighed.inliers).cwiseProduct(weighed.others);
  const VectorXd own = own_.spread(weighed.own, weights);

  const VectorXd seen =
      observations_.drawn.array() * weighed.contrasts.log_terms.array().min(100.0).exp();
  const double total = seen.sum() + 1e-100;
  const double population = total_weight() / total;
  const double prior = observations_.penalty * population;
  const VectorXd others = contrasts_.spread(weighed.contrasts, weights) - prior / total * seen;

  own_.rows().set_weights(own.data());
  contrasts_.rows().set_weights(others.data());
  Sums found = own_.rows().sums(at);
  const Sums less = contrasts_.rows().sums(at);
  found.log_likelihood = observations_.weights.dot(weighed.log_density) - prior;
  found.pulls -= less.pulls;
  found.shift -= less.shift;
  for (Index k = 0; k < found.counts.size(); ++k) {
    const double count = found.counts[k] - less.counts[k] + found.at.weights[k] * population;
    found.spreads[k] -= less.spreads[k];
    found.precisions[k] *= count / (found.counts[k] + 1e-200);
    found.counts[k] = count;
  }
  found.cells.setZero(n_cells_);
  for (Index i = 0; i < weights.size(); ++i)
    found.cells[observations_.cells[i]] += observations_.weights[i] * (1 - weighed.inliers[i]);
  if (n_tilts() == 0) return found;
  const double stiffness = kTiltStiffness * observations_.penalty * total_weight();
  found.log_likelihood -= stiffness * at.tilt.squaredNorm() / 2;
  found.tilt = -stiffness * at.tilt;
  found.tilt_curvature = own_.add_tilt_gradient(at, weighed.own, own, found);
  contrasts_.add_tilt_gradient(at, weighed.contrasts, -others, found);
  return found;
}

VectorXd SelectedLikelihood::outliers(const Estimate& at) const {
  return 1 - weigh(at).inliers.array();
}

// Minus the Hessian of a log sum is its rows' mean information, less the covariance of their
// scores.
SelectedLikelihood::Information SelectedLikelihood::information(const Estimate& at) const {
  const Weighed weighed = weigh(at);
  const VectorXd weights =
      observations_.weights.cwiseProduct(weighed.inliers).cwiseProduct(weighed.others);
  const Index p = at.theta.size();
  const auto outer = [p](const RowMatrix& scores, const VectorXd& factors) -> MatrixXd {
    return scores.leftCols(p).transpose() * factors.asDiagonal() * scores.leftCols(p);
  };
  const auto of_sums = [&](Groups& groups, const Groups::Weighed& shares, const RowMatrix& scores) {
    groups.rows().set_weights(groups.spread(shares, weights).data());
    Curvature found = groups.rows().curvature(at);
    found.information += outer(scores, weights) - found.scores;
    return found;
  };
  RowMatrix scores = own_.scores(at, weighed.own);
  RowMatrix seen = contrasts_.scores(at, weighed.contrasts);
  Curvature found = of_sums(own_, weighed.own, scores);
  const Curvature less = of_sums(contrasts_, weighed.contrasts, seen);
  scores -= seen;
  found.information -= less.information;
  const Eigen::ArrayXd others = weighed.others;
  found.information +=
      outer(scores, weights.array() * (1 - others * (2 - weighed.inliers.array())));
  found.shortfalls -= less.shortfalls;
  return {found.concave(), weighed.inliers.cwiseProduct(weighed.others).asDiagonal() * scores,
          seen};
}

}  // namespace mmdkit::likelihood
