// Passes over the gap g = F − G between two distribution functions on the line, given cell by cell.
// Cells are known by their widths alone, so an offset costs no accuracy.
#pragma once

#include <span>
#include <vector>

namespace mmdkit::distances {

// How much the function h rises across each cell, where h has |h| ≤ bound and |h′| ≤ 1, is linear
// within cells, and maximises −∫ h′ g. `means` holds the mean of g in each cell. O(n log n).
std::vector<double> best_rises(std::span<const double> widths, std::span<const double> means,
                               double bound);

// g runs linearly from `starts` to `ends` across each cell, and is zero outside them all.
struct LinearCells {
  std::span<const double> widths, starts, ends;
};

// ∫ (g(x + s) − g(x))² dx for each shift s: the squared MMD under the kernel max(s − |x − y|, 0).
std::vector<double> shift_energies(const LinearCells& cells, std::span<const double> shifts);

}  // namespace mmdkit::distances
