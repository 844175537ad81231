#include "simd/gram_ops.hpp"

#include <algorithm>
#include <array>

#include "simd/gram_distances.hpp"
#include "simd/profiles.hpp"

namespace mmdkit::simd {
namespace {

double profile_sum(Profile profile, double factor, const double* r2, Index size) {
  Vec total{};
  with_profile(profile, [&](auto shape) {
    for (Index i = 0; i < size; i += 4 * kLanes) {
      const auto at = [&](Index v) { return shape.value(factor * load(r2 + i + v * kLanes)); };
      total += (at(0) + at(1)) + (at(2) + at(3));
    }
  });
  return sum(total);
}

void profile_values(Profile profile, double factor, double weight, bool add, const double* r2,
                    Index size, double* values) {
  with_profile(profile, [=](auto shape) {
    for (Index i = 0; i < size; i += kLanes) {
      const Vec value = weight * shape.value(factor * load(r2 + i));
      store(values + i, add ? value + load(values + i) : value);
    }
  });
}

double margins(const double* values, Index height, Index width, double* row_sums,
               double* column_sums) {
  std::fill_n(column_sums, width, 0.0);
  Vec squares{};
  for (Index i = 0; i < height; ++i) {
    Vec row{};
    Vec row_squares{};
    for (Index j = 0; j < width; j += kLanes) {
      const Vec value = load(values + i * width + j);
      row += value;
      add_to(column_sums + j, value);
      const Vec normal = value > 1e-150 ? value : Vec{};  // subnormal squares are slow
      row_squares += normal * normal;
    }
    row_sums[i] = sum(row);
    squares += row_squares;
  }
  return sum(squares);
}

constexpr Index kStripVectors = kStrip / kLanes;

// Fills table[s], (16, kStrip), with the sum over each subset s of four rows of a strip.
MMDKIT_INLINE void subset_sums(const double* strip, Index width, double* table) {
  for (Index j = 0; j < kStrip; j += kLanes) {
    store(table + j, Vec{});
#pragma GCC unroll 4
    for (Index bit = 0; bit < 4; ++bit) {
      const Vec row = load(strip + bit * width + j);
#pragma GCC unroll 8
      for (Index s = 0; s < 1 << bit; ++s) {
        store(table + ((1 << bit) + s) * kStrip + j, row + load(table + s * kStrip + j));
      }
    }
  }
}

// Marks are bits, so one look-up in a table of subset sums stands for four multiplications.
void marked_sums(const double* values, Index height, Index width, const Marks& marks,
                 double* sums) {
  constexpr Index kTable = 16 * kStrip;
  constexpr Index kChains = kLanes == 2 ? 1 : 2;  // independent sums hide the additions' latency
  alignas(64) std::array<double, kNibbles * kTable> tables;  // 24 kB, which stays in L1
  std::array<Vec, kMostSplits> partial;
  const auto [splits, row_marks, column_marks] = marks;
  std::fill_n(partial.begin(), splits, Vec{});
  std::fill(tables.begin() + height / 4 * kTable, tables.end(), 0.0);
  Bits lane_bit;
  for (Index lane = 0; lane < kLanes; ++lane) lane_bit[lane] = 1 << lane;

  for (Index j = 0; j < width; j += kStrip) {
    for (Index g = 0; g < height / 4; ++g) {
      subset_sums(values + 4 * g * width + j, width, &tables[g * kTable]);
    }
    for (Index split = 0; split < splits; ++split) {
      const std::uint8_t* subset = row_marks + split * kNibbles;
      Vec column_sums[kChains][kStripVectors];
#pragma GCC unroll 24
      for (Index g = 0; g < kNibbles; ++g) {
#pragma GCC unroll 4
        for (Index v = 0; v < kStripVectors; ++v) {
          const Vec entry = load(tables.data() + (g * kTable + v * kLanes) + subset[g]);
          Vec& total = column_sums[g % kChains][v];
          total = g < kChains ? entry : total + entry;
        }
      }
      const Bits marked = column_marks[j / kStrip * splits + split] + Bits{};
#pragma GCC unroll 4
      for (Index v = 0; v < kStripVectors; ++v) {
        const Vec total =
            kChains == 1 ? column_sums[0][v] : column_sums[0][v] + column_sums[kChains - 1][v];
        partial[split] += (marked & (lane_bit << v * kLanes)) != 0 ? total : Vec{};
      }
    }
  }
  for (Index split = 0; split < splits; ++split) sums[split] = sum(partial[split]);
}

}  // namespace

const GramOps kGramOps{gram::pack,  gram::squared_distances, profile_sum, profile_values, margins,
                       marked_sums, gram::distance};

}  // namespace mmdkit::simd
