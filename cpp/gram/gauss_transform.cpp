// The fast Gauss transform on the line. Sorted points are cut into boxes under a bandwidth wide.
// With g(t) = exp(−t²/2), boxes whose centres are D apart, and offsets u and v from those centres,
//
//     Σ g(D + u − v) = Σ_{a,b} g⁽ᵃ⁺ᵇ⁾(D) · (Σ uᵃ / a!) · (Σ (−v)ᵇ / b!).
//
// As |u − v| ≤ 1, the terms of order p are under 1.09 / √p! for each pair (Cramér's inequality).
#include <algorithm>
#include <array>
#include <cmath>

#include "gram/compensated_sum.hpp"
#include "gram/line.hpp"
#include "parallel/blocks.hpp"

namespace mmdkit::gram {
namespace {

constexpr Index kOrder = 30;        // 1 / √30! = 6e-17
constexpr double kReach = 10;       // between centres; g(9) = 3e-18
constexpr Index kStoredPoints = 8;  // a box with fewer does not keep its moments
constexpr Index kDirectPairs = 49;  // up to here, exp is quicker than the series

using Moments = std::array<double, kOrder>;  // Σ uᵃ / a!

struct Box {
  const double* points;
  Index count;
  double centre;
  Index stored;  // where its moments are, or −1
};

Moments moments_of(const Box& box, double scale) {
  constexpr Index kRun = 8;
  std::array<CompensatedSum, kOrder> sums;
  for (Index first = 0; first < box.count; first += kRun) {
    std::array<double, kRun> offset{}, power{};
    for (Index i = 0; i < std::min(kRun, box.count - first); ++i) {
      offset[i] = (box.points[first + i] - box.centre) * scale;
      power[i] = 1;
    }
    for (CompensatedSum& sum : sums) {
      double run = 0;
      for (Index i = 0; i < kRun; ++i) {
        run += power[i];
        power[i] *= offset[i];
      }
      sum.add(run);
    }
  }
  Moments moments{};
  double factorial = 1;
  for (Index a = 0; a < kOrder; factorial *= ++a) moments[a] = sums[a].value() / factorial;
  return moments;
}

class Boxes {
 public:
  Boxes(const Sample& sample, double scale) : scale_(scale) {
    Index stored = 0;
    for (Index first = 0, end = 0; first < sample.count; first = end) {
      const double* points = sample.values + first;
      end = first + 1;
      while (end < sample.count && (sample.values[end] - *points) * scale < 1) ++end;
      const double centre = *points + (sample.values[end - 1] - *points) / 2;
      list_.push_back({points, end - first, centre, end - first < kStoredPoints ? -1 : stored++});
    }
    moments_.resize(stored);
    parallel::for_blocks(std::ssize(list_), 20.0 * sample.count, [&](Index b, int) {
      if (list_[b].stored >= 0) moments_[list_[b].stored] = moments_of(list_[b], scale);
    });
  }

  [[nodiscard]] const std::vector<Box>& list() const { return list_; }
  [[nodiscard]] Moments moments(const Box& box) const {
    return box.stored < 0 ? moments_of(box, scale_) : moments_[box.stored];
  }

 private:
  double scale_;
  std::vector<Box> list_;
  std::vector<Moments> moments_;
};

double series_sum(double gap, const Moments& u, const Moments& v) {
  Moments derivative{std::exp(-gap * gap / 2)};
  derivative[1] = -gap * derivative[0];
  for (Index p = 2; p < kOrder; ++p) {
    derivative[p] = -gap * derivative[p - 1] - (p - 1) * derivative[p - 2];
  }
  Moments local{};
  for (Index b = kOrder - 1; b >= 0; --b) {
    const double moment = b % 2 == 0 ? v[b] : -v[b];
    for (Index a = 0; a + b < kOrder; ++a) local[a] += derivative[a + b] * moment;
  }
  double total = 0;
  for (Index a = kOrder - 1; a >= 0; --a) total += u[a] * local[a];
  return total;
}

double direct_sum(const Box& a, const Box& b, double scale) {
  double total = 0;
  for (Index i = 0; i < a.count; ++i) {
    for (Index j = 0; j < b.count; ++j) {
      const double gap = (a.points[i] - b.points[j]) * scale;
      total += std::exp(-gap * gap / 2);
    }
  }
  return total;
}

}  // namespace

double gaussian_line_sum(double scale, const Sample& x, const Sample& y) {
  constexpr Index kBlock = 32;
  const Boxes left(x, scale), right(y, scale);
  const Index count = std::ssize(left.list());
  const auto add_block = [&](Index block, int, double* total) {
    for (Index i = block * kBlock; i < std::min(count, (block + 1) * kBlock); ++i) {
      const Box& a = left.list()[i];
      const auto gap = [&](const Box& b) { return (a.centre - b.centre) * scale; };
      auto b = std::ranges::partition_point(right.list(), [&](auto& c) { return gap(c) > kReach; });
      for (; b != right.list().end() && gap(*b) >= -kReach; ++b) {
        *total += a.count * b->count <= kDirectPairs
                      ? direct_sum(a, *b, scale)
                      : series_sum(gap(*b), left.moments(a), right.moments(*b));
      }
    }
  };
  return parallel::sum_blocks(ceil_div(count, kBlock), 1, 2e3 * count, add_block)[0];
}

}  // namespace mmdkit::gram
