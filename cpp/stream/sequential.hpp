// The sequential test: one betting game for each kernel, whose wealths are averaged.
#pragma once

#include <vector>

#include "simd/betting.hpp"

namespace mmdkit::stream {

// Plays the n rows of x and y in every game. Returns the largest mean wealth after any of them.
double peak_wealth(const std::vector<simd::Game>& games, const double* x, const double* y, Index n,
                   Index played);

inline constexpr Index kFarLag = 8;

struct Votes {
  Index near;  // rows of x − y that are closer to the row before than to the one kFarLag before
  Index far;   // and the reverse; independent rows give as many of each
};

// The first kFarLag of the n rows serve as history alone. `inverse_scale` is (dim,).
Votes count_votes(const double* x, const double* y, Index n, Index dim,
                  const double* inverse_scale);

}  // namespace mmdkit::stream
