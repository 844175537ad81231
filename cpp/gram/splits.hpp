// Ways to split two pooled samples anew. Rows move in units: single rows, or runs of rows that
// depend on each other. A split marks as many units as the sample with fewer rows has.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "simd/table.hpp"

namespace mmdkit::gram {

// How many pairs of rows from different units are marked twice, once and not at all.
struct PairCounts {
  double both;
  double one;
  double neither;

  // The unbiased MMD², from Σ k over the pairs marked twice, over all pairs, and over the marked
  // rows' pairs with all rows. Marking the smaller sample keeps the subtractions accurate.
  [[nodiscard]] double mmd2(double marked, double total, double marked_rows) const {
    const double between = marked_rows - 2 * marked;
    return marked / both + (total - marked - between) / neither - 2 * between / one;
  }
};

class Splits {
 public:
  // Takes the number of rows in each unit. Split 0 is the observed one. The others are random, or
  // without a seed they run through all splits in order.
  Splits(const std::vector<Index>& x_sizes, const std::vector<Index>& y_sizes, Index count,
         std::optional<std::uint64_t> seed);

  [[nodiscard]] Index count() const { return count_; }
  [[nodiscard]] Index rows(int sample) const;
  [[nodiscard]] bool grouped() const { return start_.back() != units(); }
  // For each row, where the next unit starts.
  [[nodiscard]] std::vector<Index> unit_ends() const;

  // One thread's memory.
  struct Marking {
    std::vector<std::uint8_t> marked;  // 0 or 1 for each row, then zeros for a whole tile
    std::vector<std::uint32_t> units;
  };
  PairCounts mark(Index split, Marking& marking) const;
  // The units that splits [first, first + count) mark, in rising order: (count, chosen).
  void list_marked(Index first, Index count, Index* out) const;
  [[nodiscard]] Index chosen() const { return chosen_; }
  [[nodiscard]] Index units() const { return std::ssize(start_) - 1; }

 private:
  void choose_at_random(Index split, std::uint64_t seed, std::uint32_t* units) const;
  void choose_in_order(Index split, std::uint32_t* units) const;

  std::vector<Index> start_;  // of each unit, and the end of the last
  Index x_units_;
  Index chosen_;
  Index first_chosen_;  // by the observed split
  Index count_;
  std::optional<std::uint64_t> seed_;
  double pairs_within_ = 0;  // units
};

}  // namespace mmdkit::gram
