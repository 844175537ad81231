#include "gram/bins.hpp"

#include <Eigen/Core>
#include <algorithm>
#include <numeric>
#include <optional>

#include "gram/tiling.hpp"
#include "parallel/blocks.hpp"

namespace mmdkit::gram {
namespace {

// Rows that a thread takes at a time. A tile that two such bands share is computed twice.
constexpr Index kBandRows = 16 * kTile;

using Group = Eigen::Array<double, kGroup, 1>;

// A copy of the rows, in the order of their bins.
struct Sorted {
  std::vector<Index> start;  // of each bin, and the end of the last
  Buffer values;
};

Sorted sort_by_bin(const Sample& rows, const Index* bin, Index bins) {
  std::vector<Index> start(bins + 1);
  const auto used = [&](Index i) { return bin[i] >= 0 && bin[i] < bins; };
  for (Index i = 0; i < rows.count; ++i) {
    if (used(i)) ++start[bin[i] + 1];
  }
  std::partial_sum(start.begin(), start.end(), start.begin());
  std::vector<Index> next = start;
  Buffer values(start.back() * rows.dim);
  for (Index i = 0; i < rows.count; ++i) {
    if (used(i)) std::copy_n(rows.row(i), rows.dim, values.data() + next[bin[i]]++ * rows.dim);
  }
  return {std::move(start), std::move(values)};
}

// Cuts the bins into bands of about kBandRows rows, and of no more bins than a tile has rows.
std::vector<Index> band_edges(const std::vector<Index>& start) {
  const Index bins = std::ssize(start) - 1;
  std::vector<Index> edges{0};
  for (Index b = 1; b <= bins; ++b) {
    const bool full = start[b] - start[edges.back()] >= kBandRows || b - edges.back() == kTile;
    if (full || b == bins) edges.push_back(b);
  }
  return edges;
}

}  // namespace

void add_bin_sums(const std::vector<Kernel>& kernels, const Sample& rows, const Index* bin,
                  Index bins, const Sample& points, double* sums) {
  const Sorted sorted = sort_by_bin(rows, bin, bins);
  const std::vector<Index>& start = sorted.start;
  if (start.back() == 0) return;
  const Tiling tiling(kernels, {sorted.values.data(), start.back(), rows.dim}, points);
  const std::vector<Index> edges = band_edges(start);
  const Index count = tiling.kernel_count(), point_chunks = ceil_div(points.count, kTile);
  std::vector<std::optional<Tile>> tiles(parallel::thread_count());

  const auto sum_band = [&](Index block, int thread) {
    const Index first = edges[block / point_chunks], last = edges[block / point_chunks + 1];
    const Index point_chunk = block % point_chunks;
    std::optional<Tile>& slot = tiles[thread];
    Tile& tile = slot ? *slot : slot.emplace(tiling);
    std::vector<double> partial((last - first) * count * kTile);
    std::vector<Tile::Run> runs;
    for (Index top = start[first] / kTile * kTile; top < start[last]; top += kTile) {
      runs.clear();
      for (Index b = first; b < last; ++b) {
        const Index from = std::max(start[b], top), to = std::min(start[b + 1], top + kTile);
        if (from < to)
          runs.push_back({from - top, to - top, &partial[(b - first) * count * kTile]});
      }
      tile.move_to(top / kTile, tiling.x_chunks() + point_chunk);
      tile.add_column_sums(runs);
    }
    const Index width = std::min(kTile, points.count - point_chunk * kTile);
    for (Index b = first; b < last; ++b) {
      for (Index k = 0; k < count; ++k) {
        const double* from = &partial[((b - first) * count + k) * kTile];
        double* to = sums + (k * bins + b) * points.count + point_chunk * kTile;
        for (Index j = 0; j < width; ++j) to[j] += from[j];
      }
    }
  };
  parallel::for_blocks((std::ssize(edges) - 1) * point_chunks,
                       tiling.pair_cost() * start.back() * points.count, sum_band);
}

void marked_bin_sums(const double* pairs, const double* singles, Index width, const Splits& splits,
                     double* sums) {
  constexpr Index kRun = 32;  // splits that a thread takes at a time
  const Index chosen = splits.chosen(), units = splits.units();
  const auto sum_run = [&](Index run, int) {
    const Index first = run * kRun, count = std::min(kRun, splits.count() - first);
    std::vector<Index> marked(count * chosen);
    splits.list_marked(first, count, marked.data());
    for (Index s = 0; s < count; ++s) {
      const Index* unit = &marked[s * chosen];
      Eigen::Map<Eigen::ArrayXd> twice(sums + (first + s) * 2 * width, width);
      Eigen::Map<Eigen::ArrayXd> once(twice.data() + width, width);
      twice.setZero();
      once.setZero();
      for (Index a = 0; a < chosen; ++a) {
        once += Eigen::Map<const Eigen::ArrayXd>(singles + unit[a] * width, width);
        const double* row = pairs + unit[a] * units * width;
        for (Index k = 0; k < width; k += kGroup) {
          Group total = Group::Zero();
          for (Index b = a + 1; b < chosen; ++b) {
            total += Eigen::Map<const Group>(row + unit[b] * width + k);
          }
          twice.segment<kGroup>(k) += total;
        }
      }
    }
  };
  parallel::for_blocks(ceil_div(splits.count(), kRun),
                       0.2 * splits.count() * chosen * chosen * width, sum_run);
}

}  // namespace mmdkit::gram
