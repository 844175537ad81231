#include "gram/walk.hpp"

#include <algorithm>
#include <optional>
#include <utility>

#include "parallel/blocks.hpp"

namespace mmdkit::gram {
namespace {

constexpr Index kWaveNumbers = 262144;  // results held between merges
constexpr Index kWaveTiles = 8192;
constexpr double kBlockCost = 50e3;  // nanoseconds of work that a thread takes at a time
constexpr Index kRowChunks = 8;      // that meet a column chunk while it is in the cache

using Wave = std::vector<std::pair<Index, Index>>;

void run_wave(const Tiling& tiling, const Wave& wave, const Reduction& reduction,
              std::vector<std::optional<Tile>>& tiles, const Buffer& results) {
  const std::vector<Chunk>& chunks = tiling.chunks();
  const Index count = std::ssize(wave);
  double cost = 0;
  for (const auto& [i, j] : wave) cost += static_cast<double>(chunks[i].count * chunks[j].count);
  cost *= tiling.pair_cost() + reduction.pair_cost;
  const auto step = static_cast<Index>(std::clamp(kBlockCost * count / cost, 1.0, 16.0));

  parallel::for_blocks(ceil_div(count, step), cost, [&](Index block, int thread) {
    std::optional<Tile>& slot = tiles[thread];
    Tile& tile = slot ? *slot : slot.emplace(tiling);
    for (Index t = block * step; t < std::min(count, (block + 1) * step); ++t) {
      tile.move_to(wave[t].first, wave[t].second);
      reduction.reduce(tile, results.data() + t * reduction.width);
    }
  });
  for (Index t = 0; t < count && reduction.merge; ++t) {
    reduction.merge(chunks[wave[t].first], chunks[wave[t].second],
                    results.data() + t * reduction.width);
  }
}

}  // namespace

void walk(const Tiling& tiling, Pairs pairs, const Reduction& reduction) {
  const Index chunks = std::ssize(tiling.chunks());
  const Index row_end = pairs == Pairs::kAll ? chunks : tiling.x_chunks();
  const Index threads = parallel::thread_count();
  const Index capacity =
      std::max(std::min(kWaveNumbers / (reduction.width + 1), kWaveTiles), 16 * threads);
  std::vector<std::optional<Tile>> tiles(threads);
  const Buffer results(std::min(capacity + kRowChunks, row_end * chunks) * reduction.width);
  Wave wave;
  for (Index top = 0; top < row_end; top += kRowChunks) {
    for (Index j = pairs == Pairs::kAll ? top : row_end; j < chunks; ++j) {
      for (Index i = top; i < std::min({top + kRowChunks, row_end, j + 1}); ++i) {
        wave.emplace_back(i, j);
      }
      if (std::ssize(wave) < capacity) continue;
      run_wave(tiling, wave, reduction, tiles, results);
      wave.clear();
    }
  }
  if (!wave.empty()) run_wave(tiling, wave, reduction, tiles, results);
}

}  // namespace mmdkit::gram
