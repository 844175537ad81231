#include "gram/typical_distances.hpp"

#include <algorithm>
#include <cstdint>

#include "parallel/blocks.hpp"
#include "simd/gram_ops.hpp"

namespace mmdkit::gram {
namespace {

constexpr Index kExactRows = 1024;
constexpr Index kSortedRows = Index{1} << 18;
constexpr Index kPairs = Index{1} << 15;

// The fractional part of step times the golden ratio, which fills [0, 1) evenly.
double golden(Index step) {
  return static_cast<double>(static_cast<std::uint64_t>(step) * 0x9e3779b97f4a7c15 >> 11) * 0x1p-53;
}

template <class Visit>
void for_rows(const std::vector<Sample>& samples, Visit visit) {
  for (const Sample& sample : samples) {
    for (Index i = 0; i < sample.count; ++i) {
      visit(sample.row(i));
      if (i % 4096 == 4095) parallel::poll_interrupt();
    }
  }
}

std::vector<double> all_distances(const std::vector<Sample>& samples, Index dim) {
  std::vector<const double*> rows;
  for_rows(samples, [&](const double* row) { rows.push_back(row); });
  const Index n = std::ssize(rows);
  std::vector<double> distances(n * (n - 1) / 2);
  const auto distance = simd::active().gram->distance;
  parallel::for_blocks(n, (3 + 0.2 * dim) * distances.size(), [&](Index i, int) {
    for (Index j = 0; j < i; ++j) distances[i * (i - 1) / 2 + j] = distance(rows[i], rows[j], dim);
  });
  return distances;
}

struct Majority {
  const double* row = nullptr;
  Index count = 0;
};

// The row that makes up more than half of the n, if there is one (Boyer–Moore).
Majority find_majority(const std::vector<Sample>& samples, Index n, Index dim) {
  Majority best;
  const auto matches = [&](const double* row) { return std::equal(row, row + dim, best.row); };
  for_rows(samples, [&](const double* row) {
    if (best.count == 0) best.row = row;
    best.count += matches(row) ? 1 : -1;
  });
  best.count = 0;
  for_rows(samples, [&](const double* row) { best.count += matches(row); });
  return 2 * best.count > n ? best : Majority{};
}

struct Keyed {
  double first;  // the row's first number, which settles most comparisons
  const double* row;
};

// The `count` rows outside the majority, thinned to kSortedRows, in lexicographic order.
std::vector<Keyed> sorted_rest(const std::vector<Sample>& samples, const Majority& majority,
                               Index count, Index dim) {
  const double share = static_cast<double>(kSortedRows) / static_cast<double>(count);
  std::vector<Keyed> rows;
  rows.reserve(std::min(count, kSortedRows));
  Index seen = 0;
  for_rows(samples, [&](const double* row) {
    if (majority.count > 0 && std::equal(row, row + dim, majority.row)) return;
    if (golden(seen++) < share) rows.push_back({*row, row});
  });
  // Unlike std::sort, this stays in bounds even if another thread writes to the rows.
  std::ranges::stable_sort(rows, [dim](const Keyed& a, const Keyed& b) {
    if (a.first != b.first) return a.first < b.first;
    return std::lexicographical_compare(a.row, a.row + dim, b.row, b.row + dim);
  });
  return rows;
}

// Pairs lie on a lattice over the sorted rows. Pairs within a majority are left out beforehand, so
// at least half of those taken have a non-zero distance, however many rows tie.
std::vector<double> lattice_distances(const std::vector<Sample>& samples, Index n, Index dim) {
  const Majority majority = find_majority(samples, n, dim);
  const Index rest = n - majority.count;
  const std::vector<Keyed> rows = sorted_rest(samples, majority, rest, dim);
  if (rows.empty()) return {};
  const auto at = [&](double u) { return rows[static_cast<Index>(u * rows.size())].row; };
  // There are majority · rest pairs with a majority row, and rest² / 2 without.
  const auto with_majority =
      static_cast<Index>(kPairs * (majority.count / (majority.count + 0.5 * rest)));

  constexpr Index kBlock = 512;
  std::vector<double> distances(kPairs);
  const auto distance = simd::active().gram->distance;
  parallel::for_blocks(kPairs / kBlock, (5 + 0.5 * dim) * kPairs, [&](Index block, int) {
    for (Index t = block * kBlock; t < (block + 1) * kBlock; ++t) {
      const double* first = t < with_majority
                                ? majority.row
                                : at((t - with_majority + 0.5) / (kPairs - with_majority));
      distances[t] = distance(first, at(golden(t)), dim);
    }
  });
  return distances;
}

}  // namespace

std::vector<double> typical_distances(const std::vector<Sample>& samples) {
  Index n = 0;
  for (const Sample& sample : samples) n += sample.count;
  const Index dim = samples[0].dim;
  std::vector<double> distances =
      n <= kExactRows ? all_distances(samples, dim) : lattice_distances(samples, n, dim);
  std::erase(distances, 0.0);
  return distances;
}

}  // namespace mmdkit::gram
