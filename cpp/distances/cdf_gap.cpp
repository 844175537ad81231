#include "distances/cdf_gap.hpp"

#include <algorithm>
#include <iterator>
#include <limits>
#include <set>
#include <utility>

#include "parallel/blocks.hpp"

namespace mmdkit::distances {
namespace {

// The best gain so far is a concave function of h's current height, on [−bound, bound]. It is held
// as linear pieces in order of slope. Each cell adds a piece twice its width long, and the bound
// then trims both ends. A piece trimmed at the low end is a rise that every solution takes.
class Pieces {
 public:
  explicit Pieces(Index count) : length_(count), taken_(count) {}

  void add(Index piece, double cost, double length) {
    length_[piece] = length;
    by_cost_.emplace(cost, piece);
  }

  void trim(double length, bool low_end) {
    while (length > 0 && !by_cost_.empty()) {
      const auto end = low_end ? by_cost_.begin() : std::prev(by_cost_.end());
      const Index piece = end->second;
      const double part = std::min(length, length_[piece]);
      length -= part;
      length_[piece] -= part;
      if (low_end) taken_[piece] += part;
      if (length_[piece] <= 0) by_cost_.erase(end);
    }
  }

  // The last height is free, so every piece that still gains is taken too.
  std::vector<double> finish() {
    for (const auto& [cost, piece] : by_cost_) {
      if (cost < 0) taken_[piece] += length_[piece];
    }
    return std::move(taken_);
  }

 private:
  std::set<std::pair<double, Index>> by_cost_;
  std::vector<double> length_, taken_;
};

// A point that moves through the cells. Before the first and after the last, g is zero.
struct Cursor {
  Index cell;
  double left;  // of the way through its cell
  double value = 0, slope = 0;

  void advance(double step, const LinearCells& cells) {
    left -= step;
    value += slope * step;
    if (left > 0) return;
    if (++cell >= std::ssize(cells.widths)) {
      *this = {cell, std::numeric_limits<double>::infinity()};
      return;
    }
    left = cells.widths[cell];
    value = cells.starts[cell];
    slope = (cells.ends[cell] - value) / left;
  }
};

double shift_energy(const LinearCells& cells, double shift) {
  Cursor behind{-1, shift};
  Cursor ahead{-1, 0};
  double sum = 0;
  while (behind.cell < std::ssize(cells.widths)) {
    const double step = std::min(behind.left, ahead.left);
    const bool together = behind.cell == ahead.cell;
    const double first = together ? ahead.slope * shift : ahead.value - behind.value;
    const double last = first + (ahead.slope - behind.slope) * step;
    sum += step * (first * first + first * last + last * last) / 3;
    ahead.advance(step, cells);
    if (together) {  // set outright, since a cell may be so wide that its width absorbs the shift
      behind.left = shift;
      behind.value += behind.slope * step;
    } else {
      behind.advance(step, cells);
    }
  }
  return sum;
}

}  // namespace

std::vector<double> best_rises(std::span<const double> widths, std::span<const double> means,
                               double bound) {
  const Index n = std::ssize(widths);
  const auto reach = [&](Index cell) { return std::min(widths[cell], 2 * bound); };
  Pieces pieces(n + 1);
  pieces.add(n, 0, 2 * bound);  // the first height is free
  for (Index cell = 0; cell < n; ++cell) {
    if (cell % 65536 == 0) parallel::poll_interrupt();
    pieces.add(cell, means[cell], 2 * reach(cell));
    pieces.trim(reach(cell), true);
    pieces.trim(reach(cell), false);
  }
  std::vector<double> rises = pieces.finish();
  rises.pop_back();
  for (Index cell = 0; cell < n; ++cell) rises[cell] -= reach(cell);
  return rises;
}

std::vector<double> shift_energies(const LinearCells& cells, std::span<const double> shifts) {
  std::vector<double> energies(shifts.size());
  const double cost = 10 * static_cast<double>(shifts.size() * cells.widths.size());
  parallel::for_blocks(std::ssize(shifts), cost,
                       [&](Index at, int) { energies[at] = shift_energy(cells, shifts[at]); });
  return energies;
}

}  // namespace mmdkit::distances
