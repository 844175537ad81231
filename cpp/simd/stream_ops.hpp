// The steps of the linear-time statistic, on one page of rows.
//
// A page holds consecutive blocks of rows, one block in each lane: entry (slot · dim + column) ·
// lanes + block is that column of the block's slot-th row. `lanes` is a multiple of kPad, and
// lanes past the last block are zero.
#pragma once

#include <vector>

#include "kernel/kernel.hpp"
#include "simd/betting.hpp"
#include "simd/table.hpp"

namespace mmdkit::simd {

inline constexpr Index kMaxPageLanes = 64;

struct PageShape {
  Index blocks;
  Index slots;  // rows in a block
  Index dim;
  Index lanes;
};

// The columns that a kernel term reads, and their inverse bandwidths.
struct PageMetric {
  std::vector<Index> columns;
  std::vector<double> inverse_bandwidth;  // empty if all are one
};

// Rows of the (kSerialSums, dim) sums of ψ = clip((value − centre) · inverse_scale, −1, 1).
// ψ′ belongs to the next row; a page's last row is followed by its first.
inline constexpr Index kSerialSums = 5;  // Σψ, Σ|ψ|, Σψψ′, Σ|ψψ′|, Σψ²

// A step that takes `upcoming` prefetches up to half a page from there.
struct StreamOps {
  // Returns whether every value is finite.
  bool (*fill_page)(const PageShape& shape, const double* rows, const double* upcoming,
                    double* page);
  // r2 is (4, lanes): the squared distances x–x′, y–y′, x–y′ and x′–y between two slots.
  void (*distances)(const PageShape& shape, const PageMetric& metric, const double* x,
                    const double* y, Index slot, Index other_slot, double* r2);
  // h += weight · (k(x, x′) + k(y, y′) − k(x, y′) − k(x′, y)), with k = profile(factor · r2).
  void (*add_h)(Profile profile, double factor, double weight, const double* r2, Index lanes,
                double* h);
  // For h of shape (count, lanes), adds to the lower triangle of h hᵀ and counts non-zero entries.
  void (*add_products)(const double* h, Index count, Index lanes, double* products,
                       double* nonzero);
  // Adds Σh, Σh⁴ and Σhh′ for one kernel. h′ belongs to the next block, or to the page's first.
  void (*add_powers)(const PageShape& shape, const double* h, double& total, double& fourth,
                     double& lagged);
  // `sums` is (kSerialSums, dim, kPad); the caller adds up its last axis. Inverse scales that are
  // powers of two keep ψ exact at any offset.
  void (*add_serial)(const PageShape& shape, const double* page, const double* centre,
                     const double* inverse_scale, const double* upcoming, double* sums);
  decltype(&play_rounds) play;
};

extern const StreamOps kStreamOps;

}  // namespace mmdkit::simd
