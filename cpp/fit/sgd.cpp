#include "fit/sgd.hpp"

#include <algorithm>
#include <stdexcept>

namespace mmdkit::fit {
namespace {

using Eigen::MatrixXd;
using Eigen::VectorXd;

constexpr Index kMinRoundSteps = 8;
constexpr Index kMinRounds = 12;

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
  const double allowed = settings.tolerance * settings.tolerance * p;
  result.converged = std::ssize(rounds) >= kMinRounds &&
                     settings.metric.cwiseProduct(result.simulation_covariance).sum() <= allowed &&
                     drift.dot(settings.metric * drift) <= allowed;
}

}  // namespace

SgdResult run_sgd(const SimulatedObjective& objective, VectorXd theta,
                  const SgdSettings& settings) {
  const Index p = theta.size();
  const Index round_steps = padded(kMinRoundSteps, objective.steps_per_epoch());
  // Half a Newton step at most, and one an epoch, which keeps the iterates within about a
  // standard error of the minimum.
  const double rate = std::min(0.5, 1.0 / objective.steps_per_epoch());
  SgdResult result{theta, MatrixXd::Zero(p, p), settings.inlier_fraction, false, 0, {}};
  std::vector<Round> rounds;
  double inliers = settings.inlier_fraction;
  double self = 0;  // running means, whose ratio is the best inlier fraction
  double cross = 0;

  while (std::ssize(rounds) < settings.max_rounds && !result.converged) {
    Round round{VectorXd::Zero(p), -theta};
    for (Index s = 0; s < round_steps; ++s) {
      const auto terms =
          objective.step(theta.data(), inliers, settings.first_step + result.steps++);
      VectorXd move =
          -rate * (settings.preconditioner * Eigen::Map<const VectorXd>(terms.data() + 2, p));
      if (!move.allFinite()) throw std::domain_error("the model's gradient is not finite");
      move /= std::max(1.0, move.cwiseQuotient(settings.longest_step).lpNorm<Eigen::Infinity>());
      round.estimate += theta / round_steps;
      round.self += terms[0] / round_steps;
      round.cross += terms[1] / round_steps;
      theta += move;
      for (const Index j : settings.unsigned_params) theta[j] = std::abs(theta[j]);
      self += rate / 4 * (terms[0] - self);
      cross += rate / 4 * (terms[1] - cross);
      if (settings.free_inlier_fraction && self > 0 && result.steps >= round_steps) {
        inliers = std::clamp(cross / self, 1e-3, 1.0);
      }
    }
    round.drift = (round.drift + theta) / (rate * round_steps);
    round.estimate += round.drift;
    rounds.push_back(round);
    summarise(rounds, settings, result);
    const double pi = result.inlier_fraction;
    result.losses.push_back(pi * pi * round.self - 2 * pi * round.cross);
    if (settings.callback && settings.callback(result.theta, result.losses.back(), pi)) break;
  }
  return result;
}

}  // namespace mmdkit::fit
