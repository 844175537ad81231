// Squared distances, by direct differences or as ‖a‖² + ‖b‖² − 2 a·b. The product form takes half
// the multiplications, but cancels when two rows are much closer to each other than to the centre.
// Every such entry is found and computed again from the raw rows.
#include "simd/gram_distances.hpp"

#include <algorithm>
#include <array>
#include <numbers>

#include "simd/vec.hpp"

namespace mmdkit::simd::gram {
namespace {

// An r² above this share of ‖b‖² has lost under ten bits. ‖a‖ needs no test of its own: where it
// is much the larger, r² is about ‖a‖².
constexpr double kTrusted = 0x1p-7;

constexpr Index kRows = kLanes == 8 ? 8 : 4;  // with kVectors, fills the registers
constexpr Index kVectors = 3;
constexpr Index kDepth = 128;  // columns of the data at a time, so that a band stays in L1

void direct(const Metric& metric, const Operand& a, const Operand& b, double* r2) {
  constexpr Index kColumns = 32;
  const Index width = padded(b.count, kBand);
  alignas(64) std::array<std::array<double, kTile>, kColumns> transposed;
  for (Index first = 0; first < metric.size; first += kColumns) {
    const Index depth = std::min(kColumns, metric.size - first);
    const Index* column = metric.column + first;
    for (Index j = 0; j < width; ++j) {
      const double* row = b.rows + std::min(j, b.count - 1) * metric.dim;
      for (Index k = 0; k < depth; ++k) transposed[k][j] = row[column[k]];
    }
    for (Index i = 0; i < a.count; ++i) {
      const double* row = a.rows + i * metric.dim;
      for (Index j = 0; j < width; j += kBand) {
        double* out = r2 + i * width + j;
        std::array<Vec, kBand / kLanes> total;
#pragma GCC unroll 12
        for (Index v = 0; v < kBand / kLanes; ++v) {
          total[v] = first == 0 ? Vec{} : load(out + v * kLanes);
        }
        for (Index k = 0; k < depth; ++k) {
#pragma GCC unroll 12
          for (Index v = 0; v < kBand / kLanes; ++v) {
            const Vec gap =
                (row[column[k]] - load(&transposed[k][j + v * kLanes])) * metric.scale[first + k];
            total[v] += gap * gap;
          }
        }
#pragma GCC unroll 12
        for (Index v = 0; v < kBand / kLanes; ++v) store(out + v * kLanes, total[v]);
      }
    }
  }
}

MMDKIT_INLINE const double* packed_entry(const Operand& side, Index columns, std::size_t row,
                                         Index k) {
  return side.packed + kTile + (row / kStrip * columns + k) * kStrip + row % kStrip;
}

// Columns [first, last) of the product form. The last stretch notes the least r² of each column.
template <bool First, bool Last>
void product_stretch(Index columns, Index first, Index last, const Operand& a, const Operand& b,
                     double* r2, double* least) {
  const Index width = padded(b.count, kBand);
  const Index height = a.count;
  const double* a_norms = a.packed;
  const double* b_norms = b.packed;
  for (Index j = 0; j < width; j += kVectors * kLanes) {
    std::array<const double*, kVectors> right;
    for (Index v = 0; v < kVectors; ++v) right[v] = packed_entry(b, columns, j + v * kLanes, first);
    for (Index i = 0; i < height; i += kRows) {
      const double* left = packed_entry(a, columns, i, first);
      double* out = r2 + i * width + j;
      Vec total[kRows][kVectors];
#pragma GCC unroll 24
      for (Index e = 0; e < kRows * kVectors; ++e) {
        const Index r = e / kVectors, v = e % kVectors;
        total[r][v] = First ? a_norms[i + r] + load(b_norms + j + v * kLanes)
                            : load(out + r * width + v * kLanes);
      }
      Index k = 0;
      do {
#pragma GCC unroll 24
        for (Index e = 0; e < kRows * kVectors; ++e) {
          const Index r = e / kVectors, v = e % kVectors;
          total[r][v] -= left[k + r] * load(right[v] + k);
        }
        k += kStrip;
      } while (k < (last - first) * kStrip);
#pragma GCC unroll 3
      for (Index v = 0; v < kVectors; ++v) {
        Vec lowest = total[0][v];
#pragma GCC unroll 8
        for (Index r = 0; r < kRows; ++r) {
          store(out + r * width + v * kLanes, total[r][v]);
          if (r > 0) lowest = min(lowest, total[r][v]);
        }
        if (Last) store(least + j + v * kLanes, min(lowest, load(least + j + v * kLanes)));
      }
    }
  }
}

void product(Index columns, const Operand& a, const Operand& b, double* r2, double* least) {
  if (columns <= kDepth) return product_stretch<true, true>(columns, 0, columns, a, b, r2, least);
  const Index step = ceil_div(columns, ceil_div(columns, kDepth));
  product_stretch<true, false>(columns, 0, step, a, b, r2, least);
  Index first = step;
  for (; first + step < columns; first += step) {
    product_stretch<false, false>(columns, first, first + step, a, b, r2, least);
  }
  product_stretch<false, true>(columns, first, columns, a, b, r2, least);
}

double one_squared_distance(const Metric& metric, const double* a, const double* b) {
  double total = 0;
  for (Index k = 0; k < metric.size; ++k) {
    const double gap = (a[metric.column[k]] - b[metric.column[k]]) * metric.scale[k];
    total += gap * gap;
  }
  return total;
}

// Recomputes the entries that cancelled. Returns false if `direct` would be quicker.
bool repair(const Metric& metric, const Operand& a, const Operand& b, const double* least,
            double* r2) {
  constexpr Index kMost = kTile * kTile / 16;
  const Index width = padded(b.count, kBand);
  std::array<Index, kMost + kTile> cancelled;
  Index count = 0;
  for (Index j = 0; j < b.count; ++j) {
    const double trusted = kTrusted * b.packed[j];
    if (least[j] >= trusted) continue;
    for (Index i = 0; i < a.count; ++i) {
      if (r2[i * width + j] < trusted) cancelled[count++] = i * kTile + j;
    }
    if (count > kMost) return false;
  }
  for (Index e = 0; e < count; ++e) {
    const Index i = cancelled[e] / kTile, j = cancelled[e] % kTile;
    r2[i * width + j] =
        one_squared_distance(metric, a.rows + i * metric.dim, b.rows + j * metric.dim);
  }
  return true;
}

}  // namespace

bool pack(const Metric& metric, const double* centre, const double* rows, Index count,
          double* packed) {
  std::fill_n(packed, kTile, 0.0);
  for (Index first = 0; first < padded(count, kBand); first += kStrip) {
    double* strip = packed + kTile + first * metric.size;
    std::array<const double*, kStrip> row;
    for (Index i = 0; i < kStrip; ++i) row[i] = rows + std::min(first + i, count - 1) * metric.dim;
    for (Index k = 0; k < metric.size; ++k) {
      // The √2 gives a product of packed rows its factor of two.
      const double scale = std::numbers::sqrt2 * metric.scale[k];
      for (Index i = 0; i < kStrip; ++i) {
        const double value = (row[i][metric.column[k]] - centre[k]) * scale;
        strip[k * kStrip + i] = value;
        packed[first + i] += 0.5 * value * value;
      }
    }
  }
  return std::all_of(packed, packed + count, [](double norm) { return norm < 1e300; });
}

void squared_distances(const Metric& metric, const Operand& a, const Operand& b, double* r2) {
  if (a.packed != nullptr && b.packed != nullptr) {
    alignas(64) std::array<double, kTile> least;
    least.fill(HUGE_VAL);
    product(metric.size, a, b, r2, least.data());
    if (repair(metric, a, b, least.data(), r2)) return;
  }
  direct(metric, a, b, r2);
}

double distance(const double* a, const double* b, Index dim) {
  Vec lanes{};
  Index k = 0;
  for (; k + kLanes <= dim; k += kLanes) {
    const Vec gap = load(a + k) - load(b + k);
    lanes += gap * gap;
  }
  double total = sum(lanes);
  for (; k < dim; ++k) total += (a[k] - b[k]) * (a[k] - b[k]);
  if (total > 1e-280 && total < 1e280) return std::sqrt(total);
  double length = 0;
  for (k = 0; k < dim; ++k) {
    if (a[k] != b[k]) length = std::hypot(length, a[k] - b[k]);
  }
  return length;
}

}  // namespace mmdkit::simd::gram
