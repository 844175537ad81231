#include "simd/gram_ops.hpp"

#include <algorithm>
#include <array>
#include <bit>

#include "simd/gram_distances.hpp"
#include "simd/profiles.hpp"

namespace mmdkit::simd {
namespace {

// The default kernel on a few vectors, in two thirds of the time that `exp` takes. Working in base
// 2 makes the range reduction exact in one step.
template <Index Count>
MMDKIT_INLINE std::array<Vec, Count> gaussians(double factor, const double* r2) {
  constexpr double kRound = 0x1.8p52 + 1023;  // leaves a biased exponent in the low bits
  const double rate = -0.5 * std::numbers::log2e * factor;
  const Vec vanishing = splat(-1023 / rate);  // where that exponent, and so the power, is zero
  std::array<Vec, Count> fraction, power;
  for (Index v = 0; v < Count; ++v) {
    const Vec x = min(load(r2 + v * kLanes), vanishing);
    const Vec shifted = x * rate + kRound;
    fraction[v] = x * rate - (shifted - kRound);
    power[v] = from_bits(bits(shifted) << 52);
  }
#pragma GCC unroll 4
  for (Index v = 0; v < Count; ++v) {
    // A Chebyshev fit of 2ᶠ on |f| ≤ ½, good to 4e-16.
    power[v] *= polynomial(fraction[v], 1.0, 0.69314718055995, 0.24022650695910097,
                           0.05550410866444772, 0.009618129107606888, 0.0013333558230164974,
                           0.0001540353044173605, 1.5252657260200837e-05, 1.321544258792169e-06,
                           1.0208690299958306e-07, 7.072585949269224e-09);
  }
  return power;
}

double gaussian_sum(double factor, const double* r2, Index size) {
  std::array<Vec, 2> total{};
  for (Index i = 0; i < size; i += 4 * kLanes) {
    const std::array<Vec, 4> values = gaussians<4>(factor, r2 + i);
    for (Index v = 0; v < 4; ++v) total[v % 2] += values[v];
  }
  return sum(total[0] + total[1]);
}

double profile_sum(Profile profile, double factor, const double* r2, Index size) {
  if (profile == Profile::Gaussian) return gaussian_sum(factor, r2, size);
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

void column_sums(Profile profile, double factor, double weight, const double* r2, Index height,
                 Index width, double* sums) {
  with_profile(profile, [=](auto shape) {
    for (Index j = 0; j < width; j += kLanes) {
      Vec total{};
      for (Index i = 0; i < height; ++i) total += shape.value(factor * load(r2 + i * width + j));
      add_to(sums + j, weight * total);
    }
  });
}

// Doubling a Gaussian's factor squares it.
void gaussian_power_sums(double factor, unsigned powers, const double* r2, Index height,
                         Index width, double* sums, Index stride) {
  constexpr Index kVectors = 3;
  const Vec negligible = splat(1e-60);  // whose square is still far from the slow subnormals
  std::array<std::array<Vec, kVectors>, kTile> values;
  for (Index j = 0; j < width; j += kVectors * kLanes) {
    for (Index i = 0; i < height; ++i) values[i] = gaussians<kVectors>(factor, r2 + i * width + j);
    double* out = sums + j;
    for (unsigned left = powers; left != 0; left /= 2) {
      std::array<Vec, kVectors> total{};
      for (Index i = 0; i < height; ++i) {
#pragma GCC unroll 3
        for (Index v = 0; v < kVectors; ++v) {
          total[v] += values[i][v];
          const Vec floored = max(values[i][v], negligible);
          values[i][v] = floored * floored;
        }
      }
      if (left % 2 == 0) continue;
      for (Index v = 0; v < kVectors; ++v) add_to(out + v * kLanes, total[v]);
      out += stride;
    }
  }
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
    for (Index bit = 0, filled = 1; bit < 4; ++bit, filled *= 2) {
      const Vec row = load(strip + bit * width + j);
#pragma GCC unroll 8
      for (Index s = 0; s < filled; ++s) {
        store(table + (filled + s) * kStrip + j, row + load(table + s * kStrip + j));
      }
    }
  }
}

// Marks are bits, so one look-up in a table of subset sums stands for four multiplications.
void marked_sums(const double* values, Index height, Index width, const Marks& marks,
                 double* sums) {
  constexpr Index kTable = 16 * kStrip;
  constexpr Index kRun = 8;  // tables whose indices come in one load
  static_assert(std::endian::native == std::endian::little);
  const Index groups = padded(height / 4, kRun);
  alignas(64) std::array<double, kNibbles * kTable> tables;  // 24 kB, which stays in L1
  std::array<Vec, kMostSplits> partial;
  const auto [splits, row_marks, column_marks] = marks;
  std::fill_n(partial.begin(), splits, Vec{});
  std::fill(tables.begin() + height / 4 * kTable, tables.begin() + groups * kTable, 0.0);
  Bits lane_bit;
  for (unsigned lane = 0; lane < kLanes; ++lane) lane_bit[lane] = 1U << lane;

  for (Index j = 0; j < width; j += kStrip) {
    for (Index g = 0; g < height / 4; ++g) {
      subset_sums(values + 4 * g * width + j, width, &tables[g * kTable]);
    }
    for (Index split = 0; split < splits; ++split) {
      Vec column_sums[kStripVectors] = {};
      // Unrolled any further, the look-ups' addresses no longer fit in the registers.
#pragma GCC unroll 1
      for (Index first = 0; first < groups; first += kRun) {
        std::uint64_t subsets = 0;
        std::memcpy(&subsets, row_marks + split * kNibbles + first, kRun);
        const double* table = &tables[first * kTable];
#pragma GCC unroll 4
        for (Index v = 0; v < kStripVectors; ++v) {
          const auto at = [&](std::size_t g) {
            return load(table + (g * kTable + v * kLanes) + (subsets >> 8 * g & 255U));
          };
          column_sums[v] +=
              ((at(0) + at(1)) + (at(2) + at(3))) + ((at(4) + at(5)) + (at(6) + at(7)));
        }
      }
      const Bits marked = column_marks[j / kStrip * splits + split] + Bits{};
#pragma GCC unroll 4
      for (Index v = 0; v < kStripVectors; ++v) {
        partial[split] += (marked & (lane_bit << v * kLanes)) != 0 ? column_sums[v] : Vec{};
      }
    }
  }
  for (Index split = 0; split < splits; ++split) sums[split] = sum(partial[split]);
}

}  // namespace

const GramOps kGramOps{gram::pack,    gram::squared_distances, profile_sum, profile_values,
                       column_sums,   gaussian_power_sums,     margins,     marked_sums,
                       gram::distance};

}  // namespace mmdkit::simd
