// The one walk over tiles. Threads reduce tiles to a few numbers each, and those are merged in
// tile order, so the result has the same bits on any thread count.
#pragma once

#include <cstdint>
#include <functional>

#include "gram/tiling.hpp"

namespace mmdkit::gram {

enum class Pairs : std::uint8_t {
  kAll,     // each pair of distinct pooled rows, once
  kBetween  // rows of x against rows of y
};

struct Reduction {
  Index width;       // numbers for each tile
  double pair_cost;  // rough nanoseconds, beyond those of the kernels
  std::function<void(Tile& tile, double* out)> reduce;
  std::function<void(const Chunk& rows, const Chunk& columns, const double* out)> merge;
};

void walk(const Tiling& tiling, Pairs pairs, const Reduction& reduction);

}  // namespace mmdkit::gram
