// The likelihood of observations that a selection function s let through.
//
// One has the density s p / Z, where Z depends on θ and on its error bars and exact covariates. So
// it gets contrasts: rows like it, drawn from s p₀ at a pilot θ₀, with itself among them. With
// r = p / p₀, the chance that it is the real one is its r over the sum of theirs, a likelihood in
// which Z cancels. The contrasts need only the columns on which s depends. So
//
//   density = A / B + odds[cell] · background,
//
// where B is the contrasts' mean r, and A is the observation's own p. If s depends on a cell that
// was not measured, A is a mean over completions of that cell, also drawn from s p₀.
#pragma once

#include <vector>

#include "likelihood/likelihood.hpp"

namespace mmdkit::likelihood {

// For each observation, a sum over some rows of r · exp(offset). The rows have no background.
class Groups {
 public:
  // An observation's rows lie together, in one block. `features`, (rows, tilts), move each row's
  // log scatter from `scatter`.
  Groups(const Estimate& pilot, Likelihood rows, std::vector<Index> parents,
         const Eigen::VectorXd& offsets, Eigen::VectorXd scatter, RowMatrix features);

  [[nodiscard]] Likelihood& rows() { return rows_; }
  [[nodiscard]] const std::vector<Index>& parents() const { return parents_; }
  [[nodiscard]] Index n_observations() const { return n_observations_; }
  [[nodiscard]] Index n_tilts() const { return features_.cols(); }

  struct Weighed {
    Eigen::VectorXd log_terms;  // (rows)
    Eigen::VectorXd log_sums;   // (observations)
    Eigen::VectorXd shares;     // (rows): of their observation's sum
    Eigen::VectorXd stretch;    // (rows): the derivative of the scatter in its tilted log
  };
  [[nodiscard]] Weighed weigh(const Estimate& at);
  // The shares, each times its observation's weight.
  [[nodiscard]] Eigen::VectorXd spread(const Weighed& at, const Eigen::VectorXd& weights) const;
  // Each observation's gradient of its log sum: in θ with its sds squared, and then in the tilt.
  [[nodiscard]] RowMatrix scores(const Estimate& at, const Weighed& weighed) const;
  // Adds the weighted gradient in the tilt to `sums`, and gives its curvature.
  Eigen::VectorXd add_tilt_gradient(const Estimate& at, const Weighed& weighed,
                                    const Eigen::VectorXd& row_weights, Sums& sums) const;

 private:
  Likelihood rows_;
  std::vector<Index> parents_;
  Index n_observations_ = 0;
  Eigen::VectorXd offsets_;
  Eigen::VectorXd scatter_;
  RowMatrix features_;
};

struct Observations {
  Eigen::VectorXd weights;
  std::vector<Index> cells;
  Eigen::VectorXd log_background;
  // B also holds A times the exponential of this, if no contrast stands for the observation itself.
  Eigen::VectorXd own_offsets;
  Eigen::VectorXd
      drawn;  // (contrasts): the weights on their terms that give the share that is seen
  // A prior takes this much from the log likelihood for each unit of weight in the population. The
  // likelihood alone can rise for ever as the seen rows become a far tail of the law.
  double penalty;
};

// Only one thread may use it at a time.
class SelectedLikelihood final : public Surface {
 public:
  SelectedLikelihood(Groups own, Groups contrasts, Observations observations);

  [[nodiscard]] double total_weight() const override { return observations_.weights.sum(); }
  [[nodiscard]] Index n_cells() const override { return n_cells_; }
  [[nodiscard]] const Rows& rows() const { return own_.rows().rows(); }
  [[nodiscard]] Index n_tilts() const { return own_.n_tilts(); }

  // The gradients are exact. The counts and precisions are the whole population's, as in EM.
  [[nodiscard]] Sums sums(const Estimate& at) const override;
  // Each observation's probability of the background.
  [[nodiscard]] Eigen::VectorXd outliers(const Estimate& at) const;

  struct Information {
    Eigen::MatrixXd information;  // in θ with its sds squared, without the prior
    RowMatrix scores;             // of each observation, in those and in the tilt
    RowMatrix seen_scores;        // the same for its log Z
  };
  [[nodiscard]] Information information(const Estimate& at) const;

 private:
  struct Weighed {
    Groups::Weighed own;
    Groups::Weighed contrasts;
    Eigen::VectorXd log_density;
    Eigen::VectorXd inliers;
    Eigen::VectorXd others;  // the contrasts' share of B
  };
  [[nodiscard]] Weighed weigh(const Estimate& at) const;

  // Their rows get new weights and a new scatter in each pass.
  mutable Groups own_;
  mutable Groups contrasts_;
  Observations observations_;
  Index n_cells_;
};

}  // namespace mmdkit::likelihood
