// The terms of several kernels, grouped so that those whose bandwidths are proportional share one
// computation of the distances.
#pragma once

#include <vector>

#include "kernel/kernel.hpp"
#include "simd/stream_ops.hpp"

namespace mmdkit::stream {

struct Plan {
  struct Term {
    Index kernel;
    Profile profile;
    double factor;  // the term's r² over the group's
    double weight;
  };
  struct Group {
    simd::PageMetric metric;
    std::vector<Term> terms;
  };

  explicit Plan(const std::vector<Kernel>& candidates);

  Index kernels;
  std::vector<Group> groups;
  double pair_cost = 0;  // rough nanoseconds for one hᵢⱼ of every kernel, and their products
};

}  // namespace mmdkit::stream
