#include "stream/plan.hpp"

#include <algorithm>
#include <cmath>
#include <utility>

namespace mmdkit::stream {
namespace {

simd::PageMetric metric_of(const KernelTerm& term) {
  simd::PageMetric metric;
  for (Index j = 0; j < std::ssize(term.inverse_bandwidth); ++j) {
    if (term.inverse_bandwidth[j] == 0) continue;
    metric.columns.push_back(j);
    metric.inverse_bandwidth.push_back(term.inverse_bandwidth[j]);
  }
  return metric;
}

// The constant by which `metric` exceeds `base`, up to rounding, or zero if there is none.
double proportion(const simd::PageMetric& metric, const simd::PageMetric& base) {
  if (metric.columns.empty() || metric.columns != base.columns) return 0;
  const double ratio = metric.inverse_bandwidth[0] / base.inverse_bandwidth[0];
  if (ratio < 1e-30 || ratio > 1e30) return 0;  // one r² could overflow where the other does not
  const auto matches = [ratio](double a, double b) { return std::abs(a - ratio * b) <= 1e-15 * a; };
  return std::ranges::equal(metric.inverse_bandwidth, base.inverse_bandwidth, matches) ? ratio : 0;
}

// Moves a bandwidth that all columns share out of the distances, unless their squares could then
// overflow or vanish.
void fold_bandwidth(Plan::Group& group) {
  std::vector<double>& inverse = group.metric.inverse_bandwidth;
  if (inverse.empty() || inverse[0] < 1e-50 || inverse[0] > 1e50) return;
  if (std::ranges::count(inverse, inverse[0]) < std::ssize(inverse)) return;
  for (Plan::Term& term : group.terms) term.factor *= inverse[0] * inverse[0];
  inverse.clear();
}

}  // namespace

Plan::Plan(const std::vector<Kernel>& candidates) : kernels(std::ssize(candidates)) {
  for (Index k = 0; k < kernels; ++k) {
    for (const KernelTerm& term : candidates[k].terms) {
      simd::PageMetric metric = metric_of(term);
      const auto group = std::ranges::find_if(
          groups, [&](const Group& other) { return proportion(metric, other.metric) > 0; });
      if (group == groups.end()) {
        pair_cost += 0.5 * std::ssize(metric.columns);
        groups.push_back({std::move(metric), {{k, term.profile, 1, term.weight}}});
      } else {
        const double ratio = proportion(metric, group->metric);
        group->terms.push_back({k, term.profile, ratio * ratio, term.weight});
      }
      pair_cost += 6;
    }
  }
  for (Group& group : groups) fold_bandwidth(group);
  pair_cost += 0.1 * kernels * kernels;
}

}  // namespace mmdkit::stream
