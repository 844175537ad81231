// Where in a set of rows a new mixture component might go.
#pragma once

#include <vector>

#include "models/mixture_layout.hpp"

namespace mmdkit::likelihood {

// Rows are the columns of `points`, and `noise` is their typical error variance. Each component
// that is returned has the share of those rows that it describes as its weight.

// The two sides of the cut, along one direction, that explains most variance. There are none if all
// rows are equal.
std::vector<models::Gaussian> two_sides(const Eigen::MatrixXd& points,
                                        const Eigen::VectorXd& noise);

// The rows about the tightest `share` of them, and at least `fewest`.
models::Gaussian densest_part(const Eigen::MatrixXd& points, const Eigen::VectorXd& noise,
                              double share, Index fewest);

}  // namespace mmdkit::likelihood
