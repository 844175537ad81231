// A latent mixture's log likelihood, its derivatives, and what it says about each row.
// likelihood/terms.hpp gives the density.
#pragma once

#include <utility>

#include "likelihood/terms.hpp"

namespace mmdkit::likelihood {

// Weighted sums over the rows. In component k, a row has posterior probability γ, inverse
// covariance P, and g = P (value − mean).
struct Sums {
  double log_likelihood;  // without the background's normalising constant
  models::Components at;
  Eigen::VectorXd counts;                   // Σ γ, (K)
  Eigen::MatrixXd pulls;                    // Σ γ g, (dim, K): the gradient in the mean
  std::vector<Eigen::MatrixXd> spreads;     // ½ Σ γ (g gᵀ − P): the gradient in the covariance
  std::vector<Eigen::MatrixXd> precisions;  // Σ γ P
  Eigen::MatrixXd shift;                    // the gradient in S, transposed
  Eigen::VectorXd cells;                    // Σ of the background's posterior probability
  Eigen::VectorXd tilt = {};                // the gradient in an estimate's tilt
  Eigen::VectorXd tilt_curvature = {};      // about
};

// Both in θ with its sds squared.
struct Curvature {
  Eigen::MatrixXd information;  // minus the Hessian
  Eigen::MatrixXd scores;       // Σ weight · score scoreᵀ
  Eigen::VectorXd shortfalls;   // of each variance's curvature, from its expectation

  // At a bound of zero the likelihood need not be concave in a variance, so each gets no less than
  // its expected curvature.
  [[nodiscard]] Eigen::MatrixXd concave() const {
    return information + Eigen::MatrixXd(shortfalls.cwiseMax(0).asDiagonal());
  }
};

// What a climb needs of a log likelihood.
class Surface {
 public:
  virtual ~Surface() = default;
  [[nodiscard]] virtual Sums sums(const Estimate& at) const = 0;
  [[nodiscard]] virtual double total_weight() const = 0;
  [[nodiscard]] virtual Index n_cells() const = 0;  // of the background
};

class Likelihood final : public Surface {
 public:
  Likelihood(Rows rows, Eigen::VectorXd floor) : rows_(std::move(rows)), floor_(std::move(floor)) {}

  [[nodiscard]] double total_weight() const override { return rows_.total_weight(); }
  [[nodiscard]] Index n_cells() const override { return rows_.n_cells(); }
  [[nodiscard]] static Index n_tilts() { return 0; }
  [[nodiscard]] const Rows& rows() const { return rows_; }
  [[nodiscard]] const Eigen::VectorXd& floor() const { return floor_; }

  [[nodiscard]] Sums sums(const Estimate& at) const override;
  [[nodiscard]] Curvature curvature(const Estimate& at) const;
  // Calls visit(first row, scores) for each block, in parallel. A row's score is the gradient of
  // its log density, in θ with its sds squared.
  using ScoreVisit = std::function<void(Index, const Eigen::Ref<const Eigen::MatrixXd>&)>;
  void visit_row_scores(const Estimate& at, const ScoreVisit& visit) const;
  // Each row's derivative of its log density in its own scatter.
  [[nodiscard]] Eigen::VectorXd scatter_scores(const Estimate& at) const;
  void set_scatter(const double* scatter) { rows_.set_scatter(scatter); }
  void set_weights(const double* weights) { rows_.set_weights(weights); }

  // Each row's log density and the background's share of it. Unless it is null, `memberships`,
  // (n, K), gets the components' shares.
  void posterior(const Estimate& at, double* log_density, double* outlier,
                 double* memberships) const;
  // The posterior means and variances of map · (value − S u), both (n, rows of `map`).
  void moments(const Estimate& at, const RowMatrix& map, double* means, double* variances) const;

 private:
  Rows rows_;
  Eigen::VectorXd floor_;
};

// The gradient of the log likelihood in θ.
Eigen::VectorXd gradient(const Estimate& at, const Sums& sums);

}  // namespace mmdkit::likelihood
