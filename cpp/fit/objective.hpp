// Every fit minimises  L(θ, π) = π² S(θ) − 2π C(θ),  where π is the inlier fraction and
//
//   S = mean E k(Yᵢ, Yᵢ′)   and   C = mean E k(Yᵢ, xᵢ)
//
// are weighted means over the rows xᵢ, with Yᵢ and Yᵢ′ independent draws of what the model says
// row i should look like. An Objective supplies S, C and their gradients.
#pragma once

#include <memory>
#include <vector>

#include "simd/table.hpp"

namespace mmdkit::fit {

class Objective {
 public:
  virtual ~Objective() = default;

  [[nodiscard]] virtual Index n_params() const = 0;
  [[nodiscard]] virtual Index n_rows() const = 0;

  // (2, 1 + n_params): S and its gradient, then C and its gradient.
  [[nodiscard]] virtual std::vector<double> evaluate(const double* theta) const = 0;

  // The same for each row, without its weight, into `out`: (n_rows, 2, 1 + n_params).
  virtual void row_terms(const double* theta, double* out) const = 0;
};

// An objective that is estimated from random draws. `evaluate` and `row_terms` reuse the same
// random numbers at every θ, so they can be differenced.
class StochasticObjective : public Objective {
 public:
  // The steps of one epoch weigh every row equally, so that the choice of rows adds no error to
  // their mean.
  [[nodiscard]] virtual Index steps_per_epoch() const = 0;

  // One minibatch's estimate of S, C and the gradient of π² S − 2π C, as (2 + n_params).
  [[nodiscard]] virtual std::vector<double> step(const double* theta, double inlier_fraction,
                                                 Index index) const = 0;

  // The same objective with independent random numbers.
  [[nodiscard]] virtual std::shared_ptr<StochasticObjective> twin() const = 0;
};

}  // namespace mmdkit::fit
