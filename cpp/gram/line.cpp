// The Laplace kernel factorises over the gaps between neighbours, so its sum over all earlier
// points follows from the same sum at the previous point.
#include "gram/line.hpp"

#include <algorithm>
#include <cmath>
#include <stdexcept>

#include "gram/compensated_sum.hpp"
#include "parallel/blocks.hpp"

namespace mmdkit::gram {
namespace {

// Added to a decaying sum, it keeps that out of the slow subnormal range.
constexpr double kFloor = 1e-150;

double decay(double gap) { return gap < 345 ? std::exp(-gap) : 0; }

double laplace_line_sum(double inverse_bandwidth, const Sample& x, const Sample& y) {
  // Sums are carried from an anchor under a bandwidth away, and not from point to point, so that
  // millions of close points do not compound their rounding errors.
  CompensatedSum total;
  CompensatedSum earlier[2];  // Σ exp(value − anchor), over each sample's points so far
  double anchor = -HUGE_VAL;
  for (Index i = 0, j = 0; i < x.count || j < y.count;) {
    const int side = j == y.count || (i < x.count && x.values[i] <= y.values[j]) ? 0 : 1;
    const double value = side == 0 ? x.values[i++] : y.values[j++];
    double gap = (value - anchor) * inverse_bandwidth;
    if (gap > 1) {
      for (CompensatedSum& sum : earlier) {
        const double carried = (sum.value() + kFloor) * decay(gap);
        sum = {};
        sum.add(carried);
      }
      anchor = value;
      gap = 0;
    }
    const double growth = std::exp(gap);
    total.add(earlier[1 - side].value() / growth);
    earlier[side].add(growth);
    if ((i + j) % 65536 == 0) parallel::poll_interrupt();
  }
  return total.value();
}

}  // namespace

double line_sum(const Kernel& kernel, const Sample& x, const Sample& y) {
  double total = 0;
  for (const KernelTerm& term : kernel.terms) {
    if (term.profile != Profile::Gaussian && term.profile != Profile::Laplace) {
      throw std::invalid_argument("only Gaussian and Laplace kernels are summed by sorting");
    }
    const auto sum = term.profile == Profile::Gaussian ? gaussian_line_sum : laplace_line_sum;
    total += term.weight * sum(term.inverse_bandwidth[0], x, y);
  }
  return total;
}

PermutedOnLine permute_on_line(const double* gaps, const std::vector<Index>& order,
                               const Splits& splits) {
  const Index n = std::ssize(order);
  std::vector<double> next(n);  // k between a point and the next
  std::transform(gaps, gaps + n - 1, next.begin(), decay);
  parallel::poll_interrupt();

  std::vector<double> row_sums(n);
  CompensatedSum total;
  for (Index i = 1; i < n; ++i) {
    row_sums[i] = (row_sums[i - 1] + 1) * next[i - 1];
    total.add(row_sums[i]);
  }
  double later = 0;
  for (Index i = n - 2; i >= 0; --i) {
    later = (later + 1) * next[i];
    row_sums[i] += later;
  }
  parallel::poll_interrupt();

  PermutedOnLine result{std::vector<double>(splits.count()), 2 * total.value() / n / (n - 1)};
  std::vector<Splits::Marking> markings(parallel::thread_count());
  parallel::for_blocks(splits.count(), 4.0 * n * splits.count(), [&](Index split, int thread) {
    const PairCounts pairs = splits.mark(split, markings[thread]);
    const std::uint8_t* marked = markings[thread].marked.data();
    double earlier = 0, both = 0, marked_rows = 0;
    for (Index i = 0; i < n; ++i) {
      const double mark = marked[order[i]];
      both += mark * earlier;
      marked_rows += mark * row_sums[i];
      earlier = (earlier + (mark + kFloor)) * next[i];
    }
    result.mmd2[split] = pairs.mmd2(both, total.value(), marked_rows);
  });
  return result;
}

}  // namespace mmdkit::gram
