#include "gram/permutation.hpp"

#include <algorithm>
#include <array>
#include <numeric>

#include "gram/walk.hpp"
#include "parallel/blocks.hpp"

namespace mmdkit::gram {
namespace {

using simd::kNibbles;
using simd::kStrip;
constexpr Index kStrips = kTile / kStrip;

// Eight bytes of 0 or 1, as the bits of one.
std::uint8_t to_bits(const std::uint8_t* marked) {
  std::uint64_t word = 0;
  for (unsigned i = 0; i < 8; ++i) word |= std::uint64_t{marked[i]} << 8 * i;
  return word * 0x0102040810204080 >> 56U;
}

// Touching hundreds of megabytes for the first time is slow enough to need interrupts.
template <class T>
void assign_zeros(std::vector<T>& values, Index size) {
  values.clear();
  values.reserve(size);
  while (std::ssize(values) < size) {
    values.resize(std::min(size, std::ssize(values) + 1'000'000));
    parallel::poll_interrupt();
  }
}

// The marks of a run of splits, laid out for the tiles.
class Batch {
 public:
  Batch(const Tiling& tiling, const Splits& splits, Index first, Index count)
      : chunks_(tiling.chunks()), count_(count), pairs_(count) {
    assign_zeros(nibbles_, std::ssize(chunks_) * count * kNibbles);
    assign_zeros(bytes_, std::ssize(chunks_) * count * kStrips);
    const Index rows = splits.rows(0) + splits.rows(1);
    const Index step = std::clamp<Index>(4'000'000 / rows, 1, 64);
    parallel::for_blocks(ceil_div(count, step), 2.0 * count * rows, [&](Index block, int) {
      Splits::Marking marking;
      for (Index s = block * step; s < std::min(count, (block + 1) * step); ++s) {
        pairs_[s] = splits.mark(first + s, marking);
        encode(s, marking.marked.data());
      }
    });
  }

  [[nodiscard]] Index count() const { return count_; }
  [[nodiscard]] const PairCounts& pairs(Index split) const { return pairs_[split]; }
  [[nodiscard]] simd::Marks marks(const Tile& tile) const {
    return {count_, &nibbles_[tile.row_chunk() * count_ * kNibbles],
            &bytes_[tile.column_chunk() * count_ * kStrips]};
  }

  // For each split, the sum over its marked rows of `values`, (pooled rows,).
  [[nodiscard]] std::vector<double> marked_totals(const std::vector<double>& values) const {
    const Index chunks = std::ssize(chunks_);
    return parallel::sum_blocks(
        chunks, count_, 10.0 * count_ * chunks, [&](Index c, int, double* totals) {
          const Chunk& chunk = chunks_[c];
          std::array<double, 256> subset_sum{};
          for (Index first = 0; first < chunk.count; first += kStrip) {
            for (Index bit = 0, filled = 1; bit < kStrip; ++bit, filled *= 2) {
              const double value =
                  first + bit < chunk.count ? values[chunk.first + first + bit] : 0;
              for (Index s = 0; s < filled; ++s) subset_sum[filled + s] = subset_sum[s] + value;
            }
            const std::uint8_t* subset = &bytes_[(c * kStrips + first / kStrip) * count_];
            for (Index s = 0; s < count_; ++s) totals[s] += subset_sum[subset[s]];
          }
        });
  }

 private:
  // Marks past a chunk's end meet only zeros, so they need no clearing.
  void encode(Index split, const std::uint8_t* marked) {
    for (Index c = 0; c < std::ssize(chunks_); ++c) {
      const std::uint8_t* from = marked + chunks_[c].first;
      std::uint8_t* nibbles = &nibbles_[(c * count_ + split) * kNibbles];
      std::uint8_t* bytes = &bytes_[c * kStrips * count_ + split];
      for (Index strip = 0, stride = count_; strip < kStrips; ++strip) {
        const std::uint8_t bits = to_bits(from + strip * kStrip);
        bytes[strip * stride] = bits;
        nibbles[2 * strip] = bits % 16 * kStrip;
        nibbles[2 * strip + 1] = bits / 16 * kStrip;
      }
    }
  }

  const std::vector<Chunk>& chunks_;
  Index count_;
  std::vector<PairCounts> pairs_;
  std::vector<std::uint8_t> nibbles_;  // (chunks, splits, kNibbles)
  std::vector<std::uint8_t> bytes_;    // (chunks, kStrips, splits)
};

void add(const double* from, Index count, double* to) {
  for (Index i = 0; i < count; ++i) to[i] += from[i];
}

// Returns Σ k over the pairs marked twice, (kernels, splits), and sets the sums of `result`.
std::vector<double> walk_batch(const Tiling& tiling, const Batch& batch, Index n,
                               Permuted& result) {
  const Index kernels = tiling.kernel_count(), splits = batch.count();
  // What a tile yields for each kernel.
  constexpr Index kRowSums = 0, kColumnSums = kTile, kSquares = 2 * kTile, kMarked = kSquares + 1;
  const Index width = kMarked + splits;
  std::vector<double> marked(kernels * splits);
  assign_zeros(result.row_sums, kernels * 2 * n);
  result.squares.assign(kernels * 3, 0.0);

  const auto reduce = [&](Tile& tile, double* out) {
    const simd::GramOps& ops = *simd::active().gram;
    for (Index k = 0; k < kernels; ++k, out += width) {
      const double* values = tile.values(k);
      out[kSquares] =
          ops.margins(values, tile.height(), tile.width(), out + kRowSums, out + kColumnSums);
      ops.marked_sums(values, tile.height(), tile.width(), batch.marks(tile), out + kMarked);
    }
  };
  const auto merge = [&](const Chunk& rows, const Chunk& columns, const double* out) {
    for (Index k = 0; k < kernels; ++k, out += width) {
      double* row_sums = &result.row_sums[k * 2 * n];
      add(out + kRowSums, rows.count, row_sums + columns.sample * n + rows.first);
      add(out + kColumnSums, columns.count, row_sums + rows.sample * n + columns.first);
      result.squares[3 * k + rows.sample + columns.sample] += out[kSquares];
      add(out + kMarked, splits, &marked[k * splits]);
    }
  };
  walk(tiling, Pairs::kAll, {kernels * width, 0.015 * kernels * splits, reduce, merge});
  return marked;
}

}  // namespace

Permuted permute(const std::vector<Kernel>& kernels, const Sample& x, const Sample& y,
                 const Splits& splits) {
  const Tiling tiling(kernels, x, y, splits.unit_ends());
  const Index n = x.count + y.count;
  Permuted result;
  result.mmd2.resize(kernels.size() * splits.count());
  for (Index first = 0; first < splits.count(); first += simd::kMostSplits) {
    const Batch batch(tiling, splits, first, std::min(simd::kMostSplits, splits.count() - first));
    const std::vector<double> marked = walk_batch(tiling, batch, n, result);
    for (Index k = 0; k < std::ssize(kernels); ++k) {
      std::vector<double> row_totals(n);
      add(&result.row_sums[2 * k * n], n, row_totals.data());
      add(&result.row_sums[(2 * k + 1) * n], n, row_totals.data());
      const double total = std::accumulate(row_totals.begin(), row_totals.end(), 0.0) / 2;
      const std::vector<double> marked_rows = batch.marked_totals(row_totals);
      for (Index s = 0; s < batch.count(); ++s) {
        result.mmd2[k * splits.count() + first + s] =
            batch.pairs(s).mmd2(marked[k * batch.count() + s], total, marked_rows[s]);
      }
    }
  }
  return result;
}

}  // namespace mmdkit::gram
