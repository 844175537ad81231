// Preconditioned SGD with averaging, which stops when simulation error is small beside the
// statistical error.
//
// Steps are grouped into rounds of whole epochs. A round's mean iterate, plus the mean Newton step
// that it took, estimates the minimum almost independently of other rounds. The result is the mean
// over the last three quarters of the rounds, and their spread gives its simulation error.
#pragma once

#include <Eigen/Core>
#include <functional>

#include "fit/objective.hpp"

namespace mmdkit::fit {

struct SgdSettings {
  Eigen::MatrixXd preconditioner;      // about the inverse Hessian
  Eigen::MatrixXd metric;              // the inverse of the statistical covariance
  Eigen::VectorXd longest_step;        // for each parameter
  std::vector<Index> unsigned_params;  // those whose sign does not matter; kept positive
  double inlier_fraction;              // its start, or its fixed value
  bool free_inlier_fraction;
  double tolerance;  // root mean square simulation error and drift, in standard errors
  Index first_step;  // keys the random numbers
  Index max_rounds;
  // Called after each round with (estimate, L, π); returns true to stop. May be empty.
  std::function<bool(const Eigen::VectorXd&, double, double)> callback;
};

struct SgdResult {
  Eigen::VectorXd theta;
  Eigen::MatrixXd simulation_covariance;
  double inlier_fraction = 1;
  bool converged = false;
  Index steps = 0;
  std::vector<double> losses;  // one a round
};

SgdResult run_sgd(const StochasticObjective& objective, const Eigen::VectorXd& theta,
                  const SgdSettings& settings);

}  // namespace mmdkit::fit
