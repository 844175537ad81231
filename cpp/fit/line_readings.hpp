// The density of measured values, and the probability of limits, under a law on the line.
#pragma once

#include "simd/table.hpp"

namespace mmdkit::fit {

// `nodes` is (4, 1 + n_params, count) and `readings` (n_readings, 4), as in simd/model_ops.hpp but
// without padding. The noise is a mixture, (n_noise, 3): each part's weight, and its mean and sd in
// error bars. Writes each reading's value and gradient to `out`, (n_readings, 1 + n_params).
void line_probabilities(const double* nodes, Index count, Index n_params, const double* readings,
                        Index n_readings, const double* noise, Index n_noise, double* out);

}  // namespace mmdkit::fit
