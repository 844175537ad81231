// What the bindings of the fits share: NumPy arrays as Eigen's.
#pragma once

#include "bindings/common.hpp"
#include "models/mixture_layout.hpp"

namespace mmdkit::bindings {

inline models::RowMatrix to_matrix(const Array& array) {
  require(array.ndim() == 2, "expected a matrix");
  return Eigen::Map<const models::RowMatrix>(array.data(), array.shape(0), array.shape(1));
}

void bind_likelihood(py::module_& module);  // part of `fit`

}  // namespace mmdkit::bindings
