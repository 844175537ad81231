#include "gram/typical_distances.hpp"

#include <algorithm>
#include <cstdint>

#include "parallel/blocks.hpp"
#include "simd/gram_ops.hpp"

namespace mmdkit::gram {
namespace {

constexpr Index kExactRows = 1024;
constexpr Index kPairs = 32768;

// The fractional part of step times the golden ratio, which fills [0, 1) evenly.
double golden(Index step) {
  return static_cast<double>(static_cast<std::uint64_t>(step) * 0x9e3779b97f4a7c15 >> 11U) *
         0x1p-53;
}

struct Row {
  double first;  // its first number, which settles most comparisons
  const double* values;
};

void append(const Sample& sample, std::vector<Row>& rows) {
  rows.reserve(rows.size() + sample.count);
  for (Index i = 0; i < sample.count; ++i) rows.push_back({*sample.row(i), sample.row(i)});
}

void sort(std::vector<Row>& rows, Index dim) {
  // Unlike std::sort, this stays in bounds even if the rows hold NaN.
  std::ranges::stable_sort(rows, [dim](const Row& a, const Row& b) {
    if (a.first != b.first) return a.first < b.first;
    return std::lexicographical_compare(a.values, a.values + dim, b.values, b.values + dim);
  });
}

std::vector<double> all_distances(const std::vector<Row>& rows, Index dim) {
  const Index n = std::ssize(rows);
  std::vector<double> distances(n * (n - 1) / 2);
  const auto distance = simd::active().gram->distance;
  parallel::for_blocks(n, (3 + 0.2 * dim) * distances.size(), [&](Index i, int) {
    for (Index j = 0; j < i; ++j) {
      distances[i * (i - 1) / 2 + j] = distance(rows[i].values, rows[j].values, dim);
    }
  });
  std::erase(distances, 0.0);
  return distances;
}

// Pairs lie on a lattice over the sorted rows, and none is spent on two copies of `tied`.
std::vector<double> lattice_distances(const std::vector<Row>& rows, const double* tied,
                                      double copies, Index dim) {
  if (rows.empty()) return {};
  const auto at = [&](double u) { return rows[static_cast<Index>(u * rows.size())].values; };
  // There are copies · rows pairs with the tied row, and rows² / 2 without.
  const auto with_tied = static_cast<Index>(kPairs * (copies / (copies + 0.5 * rows.size())));

  constexpr Index kBlock = 512;
  std::vector<double> distances(kPairs);
  const auto distance = simd::active().gram->distance;
  parallel::for_blocks(kPairs / kBlock, (5 + 0.5 * dim) * kPairs, [&](Index block, int) {
    for (Index t = block * kBlock; t < (block + 1) * kBlock; ++t) {
      const double* first = t < with_tied ? tied : at((t - with_tied + 0.5) / (kPairs - with_tied));
      distances[t] = distance(first, at(golden(t)), dim);
    }
  });
  std::erase(distances, 0.0);
  return distances;
}

}  // namespace

std::vector<double> typical_distances(const std::vector<Sample>& samples) {
  const Index dim = samples[0].dim;
  std::vector<Row> rows;
  for (const Sample& sample : samples) append(sample, rows);
  if (std::ssize(rows) <= kExactRows) return all_distances(rows, dim);
  sort(rows, dim);
  // A row that fills half the sample is in the middle. With its copies set apart, at least half
  // of the pairs have a non-zero distance.
  const double* middle = rows[rows.size() / 2].values;
  const auto copies = std::erase_if(
      rows, [&](const Row& row) { return std::equal(middle, middle + dim, row.values); });
  return lattice_distances(rows, middle, static_cast<double>(copies), dim);
}

std::vector<double> typical_distances(const Sample& rest, const double* tied, double copies) {
  std::vector<Row> rows;
  append(rest, rows);
  sort(rows, rest.dim);
  return lattice_distances(rows, tied, copies, rest.dim);
}

}  // namespace mmdkit::gram
