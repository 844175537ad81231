// Rows summed in bins. A permutation that moves whole bins then costs nothing for each row.
#pragma once

#include <vector>

#include "gram/sample.hpp"
#include "gram/splits.hpp"
#include "kernel/kernel.hpp"

namespace mmdkit::gram {

// Adds Σ k(row, point) over each bin's rows to `sums`, (kernels, bins, points). `bin` has an entry
// for each row; rows with one outside [0, bins) are left out.
void add_bin_sums(const std::vector<Kernel>& kernels, const Sample& rows, const Index* bin,
                  Index bins, const Sample& points, double* sums);

inline constexpr Index kGroup = 4;  // numbers that are added together; it must divide `width`

// For each split, the sums of `pairs`, (units, units, width), over the pairs a < b that it marks
// twice, and of `singles`, (units, width), over the units that it marks: (splits, 2, width).
void marked_bin_sums(const double* pairs, const double* singles, Index width, const Splits& splits,
                     double* sums);

}  // namespace mmdkit::gram
