#pragma once

#include "simd/table.hpp"

namespace mmdkit::gram {

// A view of rows, (count, dim).
struct Sample {
  const double* values;
  Index count;
  Index dim;

  [[nodiscard]] const double* row(Index i) const { return values + i * dim; }
};

}  // namespace mmdkit::gram
