// Climbs a mixture's likelihood. A search makes thousands of these small steps, and SciPy's
// overhead would be most of each.
#pragma once

#include <functional>

#include "likelihood/likelihood.hpp"

namespace mmdkit::likelihood {

struct Ascent {
  // The share of rows that the background may hold. At zero, its odds stay as they are.
  double most_outliers = 0;
  double row_weight = 1;     // of one observation; the result is in observations
  Index em_steps = 0;        // which move the components alone, and are safe from a rough start
  Index newton_steps = 0;    // of L-BFGS
  double tolerance = 0.01;   // the gain in log likelihood that is not worth another step
  std::vector<Index> fixed;  // entries of θ that L-BFGS leaves alone
  // Gets θ, the log likelihood and the background's share after each step, and may end the climb.
  std::function<bool(const Eigen::VectorXd&, double, double)> callback;
};

struct Summit {
  Estimate at;
  double log_likelihood;   // with the background's prior
  Eigen::VectorXd counts;  // the observations in each component
  double outliers;         // the background's share
  bool converged;
};

Summit climb(const Surface& likelihood, Estimate start, const Ascent& how);

}  // namespace mmdkit::likelihood
