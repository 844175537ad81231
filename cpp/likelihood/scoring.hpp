// A curvature that costs no pass over the rows: the Fisher information of a mixture whose labels
// are known, and whose rows all have their component's mean precision.
#pragma once

#include <Eigen/Cholesky>

#include "likelihood/likelihood.hpp"

namespace mmdkit::likelihood {

// Components meet only in the responses' parameters, so each is eliminated by itself.
class Scoring {
 public:
  Scoring(const Estimate& at, const Sums& sums, double row_weight, const std::vector<Index>& fixed);

  // Replaces a gradient in θ by the step that it calls for.
  void solve(Eigen::Ref<Eigen::VectorXd> vector) const;
  // The largest change that a step makes to a component, in about its own sds.
  [[nodiscard]] double length(const Eigen::Ref<const Eigen::VectorXd>& step) const;

 private:
  MixtureLayout layout_;
  std::vector<Index> fixed_;
  Eigen::VectorXd counts_;
  std::vector<Eigen::LLT<Eigen::MatrixXd>> own_;
  std::vector<Eigen::MatrixXd> couplings_;  // own⁻¹ times the block shared with the responses
  Eigen::LLT<Eigen::MatrixXd> line_;        // their Schur complement
  Eigen::LLT<Eigen::MatrixXd> shift_;       // of each covariate, taken as white
};

// The gradient in an sd vanishes at zero, even where the variance should grow. Raises such sds to
// where a step can move them, and says whether there were any.
bool lift_sds(Estimate& at, const Sums& sums, const std::vector<Index>& fixed);

}  // namespace mmdkit::likelihood
