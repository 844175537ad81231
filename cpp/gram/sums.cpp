#include "gram/sums.hpp"

#include <algorithm>

#include "gram/compensated_sum.hpp"

namespace mmdkit::gram {

std::array<double, 3> block_sums(const Kernel& kernel, const Sample& x, const Sample& y,
                                 Pairs pairs) {
  std::array<CompensatedSum, 3> sums;
  const auto reduce = [](Tile& tile, double* out) { *out = tile.sum(0); };
  const auto merge = [&](const Chunk& rows, const Chunk& columns, const double* out) {
    sums[rows.sample + columns.sample].add(*out);
  };
  walk(Tiling({kernel}, x, y), pairs, {1, 0, reduce, merge});
  return {sums[0].value(), sums[1].value(), sums[2].value()};
}

void row_sums(const std::vector<Kernel>& kernels, const Sample& x, const Sample& y, double* out) {
  const Index count = std::ssize(kernels);
  std::fill_n(out, count * x.count, 0.0);
  const auto reduce = [count](Tile& tile, double* sums) {
    std::array<double, kTile> columns{};
    for (Index k = 0; k < count; ++k) {
      simd::active().gram->margins(tile.values(k), tile.height(), tile.width(), sums + k * kTile,
                                   columns.data());
    }
  };
  const auto merge = [&](const Chunk& rows, const Chunk&, const double* sums) {
    for (Index k = 0; k < count; ++k) {
      for (Index i = 0; i < rows.count; ++i)
        out[k * x.count + rows.first + i] += sums[k * kTile + i];
    }
  };
  walk(Tiling(kernels, x, y), Pairs::kBetween, {count * kTile, 0.2 * count, reduce, merge});
}

void matrix(const Kernel& kernel, const Sample& x, const Sample& y, double* out) {
  const auto copy = [&](Tile& tile, double*) {
    const double* values = tile.values(0);
    double* corner = out + tile.rows().first * y.count + (tile.columns().first - x.count);
    for (Index i = 0; i < tile.rows().count; ++i) {
      std::copy_n(values + i * tile.width(), tile.columns().count, corner + i * y.count);
    }
  };
  walk(Tiling({kernel}, x, y), Pairs::kBetween, {0, 1, copy, nullptr});
}

}  // namespace mmdkit::gram
