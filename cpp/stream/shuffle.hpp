// Rows in a random order, a stretch at a time, with no stored permutation.
#pragma once

#include <cstdint>

#include "simd/table.hpp"

namespace mmdkit::stream {

// Writes entries [first, first + count) of the permutation of 0 … n − 1 that `seed` picks.
void shuffled_positions(Index n, std::uint64_t seed, Index first, Index count, Index* out);

// Copies the rows of (n, dim) `values` that the same entries name into (count, dim) `out`.
void shuffled_rows(const double* values, Index n, Index dim, std::uint64_t seed, Index first,
                   Index count, double* out);

// Whether all `size` values are finite, for rows that must be checked before they are shuffled.
bool all_finite(const double* values, Index size);

}  // namespace mmdkit::stream
