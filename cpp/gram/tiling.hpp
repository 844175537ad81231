// The Gram matrices of some kernels on two pooled samples, one tile at a time.
//
// The pooled rows are cut into chunks, none of which spans both samples, and two chunks make a
// tile. Kernel terms whose bandwidths are in proportion share one set of distances.
#pragma once

#include <memory>
#include <new>
#include <vector>

#include "gram/sample.hpp"
#include "kernel/kernel.hpp"
#include "simd/gram_ops.hpp"

namespace mmdkit::gram {

using simd::kTile;

// Uninitialised numbers that start on a cache line.
class Buffer {
 public:
  explicit Buffer(Index size = 0)
      : values_(static_cast<double*>(::operator new(size * sizeof(double), kAlignment))) {}
  [[nodiscard]] double* data() const { return values_.get(); }

 private:
  static constexpr std::align_val_t kAlignment{64};
  struct Free {
    void operator()(double* values) const { ::operator delete(values, kAlignment); }
  };
  std::unique_ptr<double, Free> values_;
};

struct Chunk {
  const double* rows;
  Index count;
  Index first;  // its first row's number in the pooled sample
  int sample;   // 0 for x, 1 for y
};

class Tiling {
 public:
  // Pooled row i pairs with the rows from first_partner[i] on, which must not fall as i rises.
  // By default it pairs with all later rows.
  Tiling(const std::vector<Kernel>& kernels, const Sample& x, const Sample& y,
         std::vector<Index> first_partner = {});

  [[nodiscard]] const std::vector<Chunk>& chunks() const { return chunks_; }
  [[nodiscard]] Index x_chunks() const { return x_chunks_; }
  [[nodiscard]] Index kernel_count() const { return std::ssize(kernels_); }
  [[nodiscard]] double pair_cost() const;  // rough nanoseconds, for all kernels

 private:
  friend class Tile;

  struct Geometry {
    std::vector<Index> column;
    std::vector<double> scale;
    Buffer storage;
    std::vector<const double*> packed;  // for each chunk; null for direct differences
  };
  struct Term {
    Profile profile;
    Index geometry;
    double factor;  // this term's r² over its geometry's
    double weight;
  };

  Term place(const KernelTerm& term);
  void pack(Geometry& geometry) const;
  // The kernels from this one on that are plain Gaussians, with rising factors of 2ʲ times this
  // one's. Bit j is set for each.
  [[nodiscard]] unsigned gaussian_powers(Index kernel) const;
  [[nodiscard]] simd::Metric metric(const Geometry& geometry) const;
  [[nodiscard]] Index first_partner(Index row) const {
    return first_partner_.empty() ? row + 1 : first_partner_[row];
  }

  Index dim_;
  Index x_chunks_;
  std::vector<Index> first_partner_;
  std::vector<Chunk> chunks_;
  std::vector<Geometry> geometries_;
  std::vector<std::vector<Term>> kernels_;
};

// One thread's current tile. A chunk against itself holds each pair once, above the diagonal.
class alignas(64) Tile {
 public:
  explicit Tile(const Tiling& tiling) : tiling_(tiling) {}

  void move_to(Index row_chunk, Index column_chunk);
  [[nodiscard]] Index row_chunk() const { return row_chunk_; }
  [[nodiscard]] Index column_chunk() const { return column_chunk_; }
  [[nodiscard]] const Chunk& rows() const { return tiling_.chunks_[row_chunk_]; }
  [[nodiscard]] const Chunk& columns() const { return tiling_.chunks_[column_chunk_]; }
  [[nodiscard]] Index height() const { return padded(rows().count, simd::kStrip); }
  [[nodiscard]] Index width() const { return padded(columns().count, simd::kBand); }

  double sum(Index kernel);
  const double* values(Index kernel);  // (height, width); zero where there is no pair

  // Rows [first, last) of the tile, and where their sums go: (kernels, kTile).
  struct Run {
    Index first;
    Index last;
    double* sums;
  };
  // Adds the column sums of each run, under every kernel.
  void add_column_sums(const std::vector<Run>& runs);

 private:
  const double* squared_distances(Index geometry);

  const Tiling& tiling_;
  Index row_chunk_ = 0;
  Index column_chunk_ = 0;
  Index geometry_ = -1;  // the one that r2_ holds
  Buffer r2_{kTile * kTile};
  Buffer values_{kTile * kTile};
};

}  // namespace mmdkit::gram
