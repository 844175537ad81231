// The distances from which bandwidths are chosen.
#pragma once

#include <vector>

#include "gram/sample.hpp"

namespace mmdkit::gram {

// The non-zero distances between the pooled rows: all of them for up to 1,024 rows, and otherwise
// those of an evenly spread set of pairs. The set does not depend on the order of the rows.
std::vector<double> typical_distances(const std::vector<Sample>& samples);

// The same for `rest` together with `copies` of the row `tied`.
std::vector<double> typical_distances(const Sample& rest, const double* tied, double copies);

}  // namespace mmdkit::gram
