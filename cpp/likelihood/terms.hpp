// The density of a latent mixture seen through noise, beside a background that absorbs outliers:
//
//   p(rowᵢ) ∝ Σₖ Σ_q wₖ v_q N(valueᵢ; meanₖ + S uᵢ + biasᵢ_q, Σₖ + Nᵢ_q + floor) + odds[cellᵢ] gᵢ.
//
// A term is one component k under one Gaussian q of the noise law. Limits, gaps and other sites
// change its density as simd/site_ops.hpp says.
#pragma once

#include <functional>

#include "likelihood/rows.hpp"

namespace mmdkit::likelihood {

using models::MixtureLayout;

struct Estimate {
  MixtureLayout layout;
  Eigen::VectorXd theta;
  Eigen::VectorXd log_odds;   // of each cell against the model; a later cell takes the last
  Eigen::VectorXd tilt = {};  // of the log scatter, if likelihood/selected.hpp has features for one
};

// The terms of one estimate, which visit the rows block by block.
class Terms {
 public:
  // `floor` is a variance added to each column, which bounds the likelihood. `per_row` factorises
  // every column in every row, as `visit_scores` needs.
  Terms(const Rows& rows, const Estimate& at, const Eigen::VectorXd& floor, bool per_row);

  // What the terms make of one block. Matrices have kBumpRows rows.
  struct Block {
    Index index;
    Index size;               // of real rows
    Index count;              // with padding
    Eigen::MatrixXd shares;   // (nodes × K columns): the posterior probability of each term
    Eigen::VectorXd outlier;  // and of the background
    Eigen::VectorXd log_density;
    Eigen::MatrixXd norms;
    Eigen::MatrixXd shifted;
    Eigen::MatrixXd values;
    Eigen::MatrixXd noise;
    Eigen::MatrixXd slopes;  // of each term, if the rows have sites
    Index node;              // the one that `values` and `noise` hold
  };

  // Visits blocks in parallel, and returns the sum of the `width` numbers that the visits add to
  // their second argument. A visit costs about `effort` times as much as the densities do.
  std::vector<double> walk(Index width, double effort,
                           const std::function<void(Block&, double*)>& visit) const;

  // Adds FitOps::add_term_sums for all terms.
  void add_sums(Block& block, double* sums, double* pulls) const;
  // Fills the `bends` of SiteOps::evaluate.
  void bends(Index term, Block& block, Eigen::MatrixXd& out) const;
  // A term's Σ weight · share · P for all columns, from that for the noisy ones and Σ weight ·
  // share.
  [[nodiscard]] Eigen::MatrixXd precision(Index term, const double* noisy, double count) const;

  // The columns of a term's scores; see FitOps::term_scores.
  [[nodiscard]] Index score_size() const { return 1 + rows_.dim() + triangle(rows_.dim()); }
  // Calls visit(term, shares, scores, precisions) for each term that has a share in the block.
  using ScoreVisit =
      std::function<void(Index, const double*, const Eigen::MatrixXd&, const Eigen::MatrixXd&)>;
  void visit_scores(Block& block, const ScoreVisit& visit) const;

  [[nodiscard]] const models::Components& components() const { return components_; }
  [[nodiscard]] Index noisy() const { return noisy_; }

 private:
  void add_term(double weight, const Eigen::VectorXd& mean, Eigen::MatrixXd& covariance,
                const Eigen::VectorXd& floor);
  void weigh(Block& block) const;
  // The block's rows under one node, as the vector code takes them.
  simd::TermBlock under(Index node, Block& block) const;
  void evaluate_sites(Index term, Block& block, double* exponent, double* norm,
                      double* bends) const;
  [[nodiscard]] double* slopes(Index term, Block& block) const {
    return &block.slopes(0, term * simd::site_slopes_size(rows_.dim()));
  }

  const Rows& rows_;
  const Estimate& at_;
  models::Components components_;
  Index n_components_;
  bool has_sites_;
  Index noisy_;
  RowMatrix numbers_;  // what each term points to
  std::vector<simd::GaussianTerm> terms_;
};

}  // namespace mmdkit::likelihood
