// The unbiased MMD² of many splits of the pooled sample. Pairs within a unit are left out.
#pragma once

#include <vector>

#include "gram/sample.hpp"
#include "gram/splits.hpp"
#include "kernel/kernel.hpp"

namespace mmdkit::gram {

struct Permuted {
  std::vector<double> mmd2;      // (kernels, splits)
  std::vector<double> row_sums;  // (kernels, 2, pooled rows): Σ k with the rows of x, and of y
  std::vector<double> squares;   // (kernels, 3): Σ k² within x, between, and within y
};

Permuted permute(const std::vector<Kernel>& kernels, const Sample& x, const Sample& y,
                 const Splits& splits);

}  // namespace mmdkit::gram
