// Operations on one tile of a Gram matrix. A tile is row-major and contiguous, with its rows padded
// to kStrip and its columns to kBand. Padding holds an infinite distance, which is a zero kernel.
#pragma once

#include <cstdint>

#include "kernel/kernel.hpp"
#include "simd/table.hpp"

namespace mmdkit::simd {

inline constexpr Index kTile = 96;  // most rows, and most columns, of a tile
inline constexpr Index kStrip = 8;
inline constexpr Index kBand = 24;  // three vectors on the widest path

// r² = Σₖ (scale[k] · (x − y)[column[k]])², for rows of `dim` numbers.
struct Metric {
  Index dim;
  Index size;
  const Index* column;
  const double* scale;
};

// Up to kTile rows. `packed` is null unless they were packed for the product form.
struct Operand {
  const double* rows;  // (count, dim)
  Index count;
  const double* packed;
};

// Packed rows are centred and in bandwidths: kTile squared norms, then the rows times √2, laid out
// as (strip, column, kStrip).
constexpr Index packed_size(Index count, Index columns) {
  return kTile + padded(count, kBand) * columns;
}

// Each squaring doubles a Gaussian's rounding error, so the last is good to 1e-11.
inline constexpr int kMostSquarings = 15;

inline constexpr Index kMostSplits = 1024;
inline constexpr Index kNibbles = kTile / 4;

// Which of a tile's rows and columns each split of the pooled sample marks.
struct Marks {
  Index splits;                 // at most kMostSplits
  const std::uint8_t* rows;     // (splits, kNibbles): the bits of four rows, times kStrip
  const std::uint8_t* columns;  // (kTile / kStrip, splits): the bits of eight columns
};

struct GramOps {
  // Returns false if the rows are too far from `centre` for the product form.
  bool (*pack)(const Metric& metric, const double* centre, const double* rows, Index count,
               double* packed);
  // Leaves the padding unset.
  void (*squared_distances)(const Metric& metric, const Operand& a, const Operand& b, double* r2);

  // Σ profile(factor · r²), over `size` entries.
  double (*profile_sum)(Profile profile, double factor, const double* r2, Index size);
  // Writes weight · profile(factor · r²) to `values`, or adds it.
  void (*profile_values)(Profile profile, double factor, double weight, bool add, const double* r2,
                         Index size, double* values);
  // Adds the column sums of weight · profile(factor · r²) to `sums`, (width,).
  void (*column_sums)(Profile profile, double factor, double weight, const double* r2, Index height,
                      Index width, double* sums);
  // The same for the Gaussians whose factor is 2ʲ times this one, for each bit j of `powers`, at
  // the cost of one exponential. Their sums lie `stride` apart.
  void (*gaussian_power_sums)(double factor, unsigned powers, const double* r2, Index height,
                              Index width, double* sums, Index stride);
  // Writes the sums of a tile's rows and columns, and returns the sum of its squares.
  double (*margins)(const double* values, Index height, Index width, double* row_sums,
                    double* column_sums);
  // Writes, for each split, the sum of the values whose row and column are both marked.
  void (*marked_sums)(const double* values, Index height, Index width, const Marks& marks,
                      double* sums);

  // ‖a − b‖, without overflow or underflow in the squares.
  double (*distance)(const double* a, const double* b, Index dim);
};

extern const GramOps kGramOps;

}  // namespace mmdkit::simd
