#include "gram/tiling.hpp"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <utility>

#include "parallel/blocks.hpp"

namespace mmdkit::gram {
namespace {

// In fewer columns, close pairs are so common that the product form's repairs outweigh its gain.
constexpr Index kProductColumns = 5;

// The number c with a = c · b up to rounding, or zero if there is none of moderate size.
double proportion(const std::vector<double>& a, const std::vector<double>& b) {
  const double ratio = a.empty() ? 1 : a[0] / b[0];
  const auto close = [ratio](double u, double v) { return std::abs(u - ratio * v) <= 1e-15 * u; };
  return ratio > 1e-50 && ratio < 1e50 && std::ranges::equal(a, b, close) ? ratio : 0;
}

// A median of a few rows, which outliers do not move.
double typical_value(const std::vector<Chunk>& chunks, Index dim, Index column) {
  constexpr Index kProbes = 31;
  std::array<double, kProbes> values{};
  for (Index i = 0; i < kProbes; ++i) {
    const Chunk& chunk = chunks[i * std::ssize(chunks) / kProbes];
    values[i] = chunk.rows[i * 37 % chunk.count * dim + column];
  }
  std::ranges::nth_element(values, values.begin() + kProbes / 2);
  return values[kProbes / 2];
}

}  // namespace

Tiling::Tiling(const std::vector<Kernel>& kernels, const Sample& x, const Sample& y,
               std::vector<Index> first_partner)
    : dim_(x.dim), x_chunks_(ceil_div(x.count, kTile)), first_partner_(std::move(first_partner)) {
  for (Index i = 0; i < x.count; i += kTile) {
    chunks_.push_back({x.row(i), std::min(kTile, x.count - i), i, 0});
  }
  for (Index i = 0; i < y.count; i += kTile) {
    chunks_.push_back({y.row(i), std::min(kTile, y.count - i), x.count + i, 1});
  }
  for (const Kernel& kernel : kernels) {
    kernels_.emplace_back();
    for (const KernelTerm& term : kernel.terms) kernels_.back().push_back(place(term));
  }
  // Packing pays only when each row meets many others.
  const bool many = x.count >= simd::kBand && (y.count >= simd::kBand || y.count == 0);
  for (Geometry& geometry : geometries_) {
    geometry.packed.resize(chunks_.size());
    if (many && std::ssize(geometry.column) >= kProductColumns) pack(geometry);
  }
}

Tiling::Term Tiling::place(const KernelTerm& term) {
  Geometry own;
  for (Index k = 0; k < dim_; ++k) {
    if (term.inverse_bandwidth[k] == 0) continue;
    own.column.push_back(k);
    own.scale.push_back(term.inverse_bandwidth[k]);
  }
  for (Index g = 0; g < std::ssize(geometries_); ++g) {
    if (geometries_[g].column != own.column) continue;
    const double ratio = proportion(own.scale, geometries_[g].scale);
    if (ratio > 0) return {term.profile, g, ratio * ratio, term.weight};
  }
  geometries_.push_back(std::move(own));
  return {term.profile, std::ssize(geometries_) - 1, 1, term.weight};
}

void Tiling::pack(Geometry& geometry) const {
  const Index columns = std::ssize(geometry.column);
  std::vector<double> centre;
  centre.reserve(columns);
  for (const Index column : geometry.column) centre.push_back(typical_value(chunks_, dim_, column));
  std::vector<Index> offset{0};
  for (const Chunk& chunk : chunks_) {
    offset.push_back(offset.back() + simd::packed_size(chunk.count, columns));
  }
  geometry.storage = Buffer(offset.back());
  parallel::for_blocks(std::ssize(chunks_), 2.0 * offset.back(), [&](Index c, int) {
    double* packed = geometry.storage.data() + offset[c];
    if (simd::active().gram->pack(metric(geometry), centre.data(), chunks_[c].rows,
                                  chunks_[c].count, packed)) {
      geometry.packed[c] = packed;
    }
  });
}

unsigned Tiling::gaussian_powers(Index kernel) const {
  const Term& widest = kernels_[kernel][0];
  unsigned powers = 0;
  double factor = widest.factor;
  for (unsigned j = 0; j <= simd::kMostSquarings && kernel < kernel_count(); ++j, factor *= 2) {
    const Term& term = kernels_[kernel][0];
    if (kernels_[kernel].size() > 1 || term.profile != Profile::Gaussian || term.weight != 1 ||
        term.geometry != widest.geometry) {
      break;
    }
    if (std::abs(term.factor - factor) > 1e-14 * factor) continue;
    powers |= 1U << j;
    ++kernel;
  }
  return powers;
}

simd::Metric Tiling::metric(const Geometry& geometry) const {
  return {dim_, std::ssize(geometry.column), geometry.column.data(), geometry.scale.data()};
}

double Tiling::pair_cost() const {
  double cost = 0;
  for (const Geometry& geometry : geometries_) cost += 0.05 * geometry.column.size();
  for (const auto& terms : kernels_) cost += 0.7 * terms.size();
  return cost;
}

void Tile::move_to(Index row_chunk, Index column_chunk) {
  row_chunk_ = row_chunk;
  column_chunk_ = column_chunk;
  geometry_ = -1;
}

const double* Tile::squared_distances(Index geometry) {
  double* r2 = r2_.data();
  if (geometry == geometry_) return r2;
  geometry_ = geometry;
  const Tiling::Geometry& source = tiling_.geometries_[geometry];
  const simd::Operand a{rows().rows, rows().count, source.packed[row_chunk_]};
  const simd::Operand b{columns().rows, columns().count, source.packed[column_chunk_]};
  simd::active().gram->squared_distances(tiling_.metric(source), a, b, r2);

  const Index stride = width();
  std::fill(r2 + a.count * stride, r2 + height() * stride, HUGE_VAL);
  const auto unpaired = [&](Index i) {
    return std::clamp<Index>(tiling_.first_partner(rows().first + i) - columns().first, 0, b.count);
  };
  if (b.count == stride && unpaired(a.count - 1) == 0) return r2;
  for (Index i = 0; i < a.count; ++i) {
    double* row = r2 + i * stride;
    std::fill(row + b.count, row + stride, HUGE_VAL);
    std::fill_n(row, unpaired(i), HUGE_VAL);
  }
  return r2;
}

double Tile::sum(Index kernel) {
  double total = 0;
  for (const Tiling::Term& term : tiling_.kernels_[kernel]) {
    const double* r2 = squared_distances(term.geometry);
    total += term.weight *
             simd::active().gram->profile_sum(term.profile, term.factor, r2, height() * width());
  }
  return total;
}

const double* Tile::values(Index kernel) {
  bool add = false;
  for (const Tiling::Term& term : tiling_.kernels_[kernel]) {
    simd::active().gram->profile_values(term.profile, term.factor, term.weight, add,
                                        squared_distances(term.geometry), height() * width(),
                                        values_.data());
    add = true;
  }
  return values_.data();
}

void Tile::add_column_sums(const std::vector<Run>& runs) {
  const simd::GramOps& ops = *simd::active().gram;
  for (Index k = 0; k < tiling_.kernel_count();) {
    const unsigned powers = tiling_.gaussian_powers(k);
    for (const Tiling::Term& term : tiling_.kernels_[k]) {
      const double* r2 = squared_distances(term.geometry);
      for (const auto& [first, last, sums] : runs) {
        if (powers != 0) {
          ops.gaussian_power_sums(term.factor, powers, r2 + first * width(), last - first, width(),
                                  sums + k * kTile, kTile);
        } else {
          ops.column_sums(term.profile, term.factor, term.weight, r2 + first * width(),
                          last - first, width(), sums + k * kTile);
        }
      }
    }
    k += std::max(std::popcount(powers), 1);
  }
}

}  // namespace mmdkit::gram
