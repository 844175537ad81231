// The distances from which bandwidths are chosen.
#pragma once

#include <vector>

#include "gram/sample.hpp"

namespace mmdkit::gram {

// The non-zero distances between the pooled rows, in bounded memory: all of them for up to 1,024
// rows, and otherwise those of an evenly spread set of pairs. Up to 2¹⁸ rows, the set does not
// depend on the order of the rows.
std::vector<double> typical_distances(const std::vector<Sample>& samples);

}  // namespace mmdkit::gram
