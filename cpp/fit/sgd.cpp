#include "fit/sgd.hpp"

#include <algorithm>
#include <stdexcept>
#include <utility>

namespace mmdkit::fit {
namespace {

using Eigen::MatrixXd;
using Eigen::VectorXd;

constexpr Index kMinRoundSteps = 8;
constexpr Index kMaxRoundSteps = 500;
constexpr Index kMinRounds = 12;
// Past this many steps, three times the tolerance will do. The error is reported either way.
constexpr Index kPatientSteps = 5000;

struct Round {
  VectorXd estimate;
  VectorXd drift;  // the mean Newton step
  double self = 0;
  double cross = 0;
};

// Fills in the estimate from the rounds so far, and judges it.
void summarise(const std::vector<Round>& rounds, const SgdSettings& settings, SgdResult& result) {
  const Index p = settings.metric.rows();
  const Index first = std::ssize(rounds) / 4;
  const Index kept = std::ssize(rounds) - first;
  MatrixXd estimates(p, kept);
  VectorXd drift = VectorXd::Zero(p);
  double self = 0;
  double cross = 0;
  for (Index r = 0; r < kept; ++r) {
    const Round& round = rounds[first + r];
    estimates.col(r) = round.estimate;
    drift += round.drift / kept;
    self += round.self;
    cross += round.cross;
  }
  result.theta = estimates.rowwise().mean();
  estimates.colwise() -= result.theta;
  result.simulation_covariance =
      estimates * estimates.transpose() / (kept * std::max<Index>(kept - 1, 1));
  if (settings.free_inlier_fraction && self > 0) {
    result.inlier_fraction = std::clamp(cross / self, 1e-3, 1.0);
  }
  const double tolerance = settings.tolerance * (result.steps < kPatientSteps ? 1 : 3);
  const double allowed = tolerance * tolerance * p;
  result.converged = std::ssize(rounds) >= kMinRounds &&
                     settings.metric.cwiseProduct(result.simulation_covariance).sum() <= allowed &&
                     drift.dot(settings.metric * drift) <= allowed;
}

class Walker {
 public:
  Walker(const StochasticObjective& objective, VectorXd theta, const SgdSettings& settings)
      : objective_(objective),
        settings_(settings),
        theta_(std::move(theta)),
        inliers_(settings.inlier_fraction) {}

  [[nodiscard]] Index steps() const { return steps_; }

  Round round() {
    const auto wanted = static_cast<Index>(std::max<double>(memory(), kMinRoundSteps));
    const Index length = padded(wanted, objective_.steps_per_epoch());
    Round round{VectorXd::Zero(theta_.size()), VectorXd::Zero(theta_.size())};
    for (Index s = 0; s < length; ++s) step(1.0 / length, round);
    round.estimate += round.drift;
    return round;
  }

 private:
  // Steps to average over so that the iterates stay within half a standard error of the minimum.
  // Further out the objective is not quadratic, and their mean would be biased.
  [[nodiscard]] double memory() const { return std::min<double>(3 * noise_, kMaxRoundSteps); }

  void step(double share, Round& round) {
    const auto terms = objective_.step(theta_.data(), inliers_, settings_.first_step + steps_);
    const VectorXd newton =
        -settings_.preconditioner * Eigen::Map<const VectorXd>(terms.data() + 2, theta_.size());
    if (!newton.allFinite()) throw std::domain_error("the model's gradient is not finite");
    // At most half a Newton step, and one an epoch.
    const double rate = 1 / std::max({2.0, 1.0 * objective_.steps_per_epoch(), memory()});
    VectorXd next = rate * newton;
    next /= std::max(1.0, next.cwiseQuotient(settings_.longest_step).lpNorm<Eigen::Infinity>());
    next += theta_;
    for (const Index j : settings_.unsigned_params) next[j] = std::abs(next[j]);

    round.estimate += share * theta_;
    round.drift += share / rate * (next - theta_);
    round.self += share * terms[0];
    round.cross += share * terms[1];
    theta_ = next;

    if (steps_ > 0) {
      const VectorXd change = newton - previous_;
      const double noise = change.dot(settings_.metric * change) / (2 * theta_.size());
      noise_ += (noise - noise_) / std::min<Index>(steps_, 20);
    }
    previous_ = newton;
    self_ += rate / 4 * (terms[0] - self_);
    cross_ += rate / 4 * (terms[1] - cross_);
    if (++steps_ >= kMinRoundSteps && settings_.free_inlier_fraction && self_ > 0) {
      inliers_ = std::clamp(cross_ / self_, 1e-3, 1.0);
    }
  }

  const StochasticObjective& objective_;
  const SgdSettings& settings_;
  VectorXd theta_;
  double inliers_;
  Index steps_ = 0;
  VectorXd previous_;  // Newton step
  double noise_ = 3;   // its variance, in squared standard errors
  double self_ = 0;    // running means, whose ratio is the best inlier fraction
  double cross_ = 0;
};

}  // namespace

SgdResult run_sgd(const StochasticObjective& objective, const VectorXd& theta,
                  const SgdSettings& settings) {
  SgdResult result{
      theta, MatrixXd::Zero(theta.size(), theta.size()), settings.inlier_fraction, false, 0, {}};
  Walker walker(objective, theta, settings);
  std::vector<Round> rounds;
  while (std::ssize(rounds) < settings.max_rounds && !result.converged) {
    const Round& round = rounds.emplace_back(walker.round());
    result.steps = walker.steps();
    summarise(rounds, settings, result);
    const double pi = result.inlier_fraction;
    result.losses.push_back(pi * pi * round.self - 2 * pi * round.cross);
    if (settings.callback && settings.callback(result.theta, result.losses.back(), pi)) break;
  }

  return result;
}

}  // namespace mmdkit::fit
