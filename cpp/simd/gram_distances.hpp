// The entries of GramOps that compute distances.
#pragma once

#include "simd/gram_ops.hpp"

namespace mmdkit::simd::gram {

bool pack(const Metric& metric, const double* centre, const double* rows, Index count,
          double* packed);
void squared_distances(const Metric& metric, const Operand& a, const Operand& b, double* r2);
double distance(const double* a, const double* b, Index dim);

}  // namespace mmdkit::simd::gram
