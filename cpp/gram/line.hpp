// Sums over all pairs of sorted numbers, in linear time and to rounding error.
#pragma once

#include <vector>

#include "gram/sample.hpp"
#include "gram/splits.hpp"
#include "kernel/kernel.hpp"

namespace mmdkit::gram {

// Σ k(xᵢ, yⱼ), for sorted samples of one column, and Gaussian or Laplace terms.
double line_sum(const Kernel& kernel, const Sample& x, const Sample& y);
double gaussian_line_sum(double inverse_bandwidth, const Sample& x, const Sample& y);

struct PermutedOnLine {
  std::vector<double> mmd2;  // (splits,)
  double mean_value;         // of the kernel
};

// The unbiased MMD² of each split under the Laplace kernel. `order` sorts the pooled rows, and
// `gaps` holds the distances between neighbours in that order, in bandwidths.
PermutedOnLine permute_on_line(const double* gaps, const std::vector<Index>& order,
                               const Splits& splits);

}  // namespace mmdkit::gram
