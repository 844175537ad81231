// Rows may show only some linear combinations A z of a mixture's columns z. They then follow the
// mixture of the projected components.
#pragma once

#include "models/mixture_layout.hpp"

namespace mmdkit::likelihood {

struct Projection {
  models::RowMatrix matrix;  // A, or empty if the rows show all columns as they are

  [[nodiscard]] bool whole() const { return matrix.size() == 0; }

  [[nodiscard]] models::Components operator()(models::Components at) const {
    if (whole()) return at;
    at.means = at.means * matrix.transpose();
    for (Eigen::MatrixXd& factor : at.factors) factor = matrix * factor;
    at.shift = matrix * at.shift;
    return at;
  }

  [[nodiscard]] models::Tangents operator()(models::Tangents at) const {
    if (whole()) return at;
    for (Eigen::MatrixXd* part : {&at.mean, &at.left, &at.right, &at.factor})
      *part = matrix * *part;
    return at;
  }
};

}  // namespace mmdkit::likelihood
