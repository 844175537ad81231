#include "gram/splits.hpp"

#include <algorithm>
#include <array>
#include <numeric>
#include <stdexcept>

#include "simd/gram_ops.hpp"
#include "simd/variate_ops.hpp"

namespace mmdkit::gram {
namespace {

constexpr Index kMost = 2'000'000'000;  // rows, and splits

double pairs(Index rows) { return 0.5 * rows * (rows - 1); }

// Exact up to 2⁵³.
double binomial(Index n, Index k) {
  double ways = 1;
  for (Index i = 1; i <= std::min(k, n - k); ++i) ways = ways * (n - i + 1) / i;
  return ways;
}

}  // namespace

Splits::Splits(const std::vector<Index>& x_sizes, const std::vector<Index>& y_sizes, Index count,
               std::optional<std::uint64_t> seed)
    : start_{0}, x_units_(std::ssize(x_sizes)), count_(count), seed_(seed) {
  start_.reserve(x_sizes.size() + y_sizes.size() + 1);
  for (const auto* sizes : {&x_sizes, &y_sizes}) {
    if (sizes->size() < 2) throw std::invalid_argument("each sample needs two units");
    for (const Index size : *sizes) {
      if (size < 1 || size > kMost - start_.back()) throw std::invalid_argument("bad unit size");
      start_.push_back(start_.back() + size);
      pairs_within_ += pairs(size);
    }
  }
  const bool mark_x = rows(0) <= rows(1);
  chosen_ = mark_x ? x_units_ : units() - x_units_;
  first_chosen_ = mark_x ? 0 : x_units_;
  if (count < 1 || count > kMost || (!seed && count != binomial(units(), chosen_))) {
    throw std::invalid_argument("bad number of splits");
  }
}

Index Splits::rows(int sample) const {
  return sample == 0 ? start_[x_units_] : start_.back() - start_[x_units_];
}

std::vector<Index> Splits::unit_ends() const {
  std::vector<Index> ends;
  for (const Index end : start_) ends.resize(end, end);
  return ends;
}

// The first steps of a Fisher–Yates shuffle.
void Splits::choose_at_random(Index split, std::uint64_t seed, std::uint32_t* units) const {
  constexpr Index kBatch = 512;
  const random::Key key = random::Key{seed}.fold(split);
  const Index total = this->units();
  std::array<double, kBatch> uniform{};
  for (Index first = 0; first < chosen_; first += kBatch) {
    const Index end = std::min(first + kBatch, chosen_);
    simd::active().variates->uniform(key.fold(first), uniform.data(), end - first);
    for (Index i = first; i < end; ++i) {
      std::swap(units[i], units[i + static_cast<Index>(uniform[i - first] * (total - i))]);
    }
  }
}

// The combination with this lexicographic rank.
void Splits::choose_in_order(Index split, std::uint32_t* units) const {
  auto rank = static_cast<double>(split);
  for (Index taken = 0, next = 0; taken < chosen_; ++next) {
    const double with_next = binomial(this->units() - next - 1, chosen_ - taken - 1);
    if (rank < with_next) {
      units[taken++] = units[next];
    } else {
      rank -= with_next;
    }
  }
}

PairCounts Splits::mark(Index split, Marking& marking) const {
  const Index total = start_.back();
  marking.marked.assign(total + simd::kTile, 0);
  marking.units.resize(units());
  const auto wrap = marking.units.end() - first_chosen_;
  std::iota(marking.units.begin(), wrap, static_cast<std::uint32_t>(first_chosen_));
  std::iota(wrap, marking.units.end(), 0U);
  std::uint32_t* order = marking.units.data();
  if (!seed_) {
    choose_in_order(split, order);
  } else if (split > 0) {
    choose_at_random(split, *seed_, order);
  }

  std::uint8_t* marked = marking.marked.data();
  const Index chosen = chosen_;
  Index rows = chosen;
  double within = 0;
  if (grouped()) {
    rows = 0;
    for (Index i = 0; i < chosen; ++i) {
      const Index size = start_[order[i] + 1] - start_[order[i]];
      std::fill_n(marked + start_[order[i]], size, 1);
      rows += size;
      within += pairs(size);
    }
  } else {
    for (Index i = 0; i < chosen; ++i) marked[order[i]] = 1;
  }
  return {pairs(rows) - within, static_cast<double>(rows * (total - rows)),
          pairs(total - rows) - (pairs_within_ - within)};
}

void Splits::list_marked(Index first, Index count, Index* out) const {
  Marking marking;
  for (Index split = first; split < first + count; ++split) {
    mark(split, marking);
    for (Index unit = 0; unit < units(); ++unit) {
      if (marking.marked[start_[unit]] != 0) *out++ = unit;
    }
  }
}

}  // namespace mmdkit::gram
