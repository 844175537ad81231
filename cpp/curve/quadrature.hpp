// The likelihood of rows whose y is a curve f in the true covariates t:
//
//   p(x, y) = ∫ Σₖ wₖ N(t; μₖ + shift, Σₖ) p(x | t) p(y | f(t), scatter(t)) dt.
//
// Given x, t is a mixture of Gaussian terms (curve/term.hpp). A rule splits each term into narrow
// Gaussian nodes, in lines of equal steps. Over one node f is nearly straight, so that with F₋, F
// and F₊ its values at the node and at its two neighbours, f(t) is Gaussian with
//
//   mean (F₋ + 2F + F₊) / 4   and variance ((F₊ − F)² + (F₋ − F)²) / 4.
//
// Neighbours thus overlap in y, however small its error is. The caller evaluates f at `place`'s
// points, all at once.
#pragma once

#include <vector>

#include "curve/term.hpp"

namespace mmdkit::curve {

// For a standard normal vector. A line has a point more than its nodes at either end.
struct Rule {
  double step;
  std::vector<double> along;    // (nodes in a line): log weights
  std::vector<double> across;   // (lines): log weights
  std::vector<double> middles;  // (lines, m)
};

// How a row's y bounds the measured value, as in Python's `Marks`.
enum Kind : char { kMeasured, kGap, kUpper, kLower };

// A row's noise is a mixture of Gaussian readings of t. Each has a mixture of `width` readings of
// y, which measure f(t) + gainᵀ (x − t).
struct Readings {
  Index m;
  Index width;
  std::vector<Index> first;         // (n + 1): where each row's readings begin
  std::vector<Index> kinds;         // (n)
  std::vector<double> x;            // (readings, m)
  std::vector<double> noise;        // (readings, m, m)
  std::vector<double> gains;        // (readings, m)
  std::vector<double> log_weights;  // (readings, width)
  std::vector<double> y;            // (readings, width)
  std::vector<double> y_variances;  // (readings, width)
};

struct Parameters {
  const double* log_weights;  // (K)
  const double* means;        // (K, m)
  const double* covariances;  // (K, m, m)
  const double* shifts;       // (n, m)
  // The scatter's variance is scatter · exp(levels[row] + tiltᵀ t).
  double scatter;
  const double* levels;  // (n)
  const double* tilt;    // (m)
};

class Quadrature {
 public:
  // Each row has one of the `rules`, and a `turn`, (m, m), whose first column its lines follow.
  Quadrature(Readings readings, Index n_components, std::vector<Rule> rules,
             std::vector<Index> row_rules, std::vector<double> turns);

  [[nodiscard]] Index n_rows() const { return std::ssize(row_rules_); }
  [[nodiscard]] Index n_noisy() const { return readings_.m; }
  [[nodiscard]] Index n_components() const { return n_components_; }
  // (n + 1): where each row's points begin.
  [[nodiscard]] const std::vector<Index>& first_points() const { return first_points_; }

  // `points` is (m, points).
  void place(const Parameters& at, double* points) const;

  // `values` is f at the points, and `slopes`, (P + m, points), its derivatives in P parameters and
  // in t. A row of `out` gets log p(x, y), and then its derivatives in: those parameters, scatter,
  // level, tilt, the log weights, the means and the covariances.
  void scores(const Parameters& at, const double* values, const double* slopes, Index n_params,
              double* out) const;
  [[nodiscard]] Index score_size(Index n_params) const {
    const Index m = n_noisy();
    return 3 + n_params + m + n_components_ * (1 + m + m * m);
  }

  // A row of `out` gets log p(x, y) and log p(x); given x, the probabilities of a lower and of a
  // higher y, and the mean of f(t); the residual and the sd of the likeliest node; and given x and
  // y, the means and then the variances of t and of the true y.
  void describe(const Parameters& at, const double* values, double* out) const;
  [[nodiscard]] Index description_size() const { return 9 + 2 * n_noisy(); }

 private:
  class Row;
  template <class Visit>
  void visit_rows(const Parameters& at, Visit visit) const;

  Readings readings_;
  Index n_components_;
  std::vector<Rule> rules_;
  std::vector<Index> row_rules_;
  std::vector<double> turns_;
  std::vector<Index> first_points_;
};

}  // namespace mmdkit::curve
