// Every fit minimises  L(θ, π) = π² S(θ) − 2π C(θ),  where π is the inlier fraction and
//
//   S = mean E k(Yᵢ, Yᵢ′)   and   C = mean E k(Yᵢ, xᵢ)
//
// are weighted means over the rows xᵢ, with Yᵢ and Yᵢ′ independent draws of what the model says
// row i should look like. An Objective supplies S, C and their gradients.
#pragma once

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

}  // namespace mmdkit::fit
