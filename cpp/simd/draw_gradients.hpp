// Kernel values and gradients between model draws and data rows: the heart of an SGD step.
#pragma once

#include <algorithm>

#include "simd/fit_ops.hpp"
#include "simd/profiles.hpp"
#include "simd/small_dim.hpp"

namespace mmdkit::simd {

// Adds one kernel term's part for the pairs (a[i], b[i]), weighted by weight · lane_weight[i].
// `a` and `b` point into (dim, ·, count) arrays; the outputs for b are null when b is data.
struct PairRun {
  const double* a;
  const double* b;
  Index a_stride;
  Index b_stride;
  double weight;
  const double* lane_weight;
  double factor;
  double* value;
  double* a_pull;
  double* a_share;
  double* b_pull;
  double* b_share;
};

template <bool BothDrawn, class Shape, class Dim>
MMDKIT_INLINE void add_pairs(Dim d, const Vec* precision, Vec* scaled, Index count,
                             const PairRun run) {
  for (Index i = 0; i < count; i += kLanes) {
    Vec r2{};
    for (Index j = 0; j < d; ++j) {
      const Vec gap = load(run.a + j * run.a_stride + i) - load(run.b + j * run.b_stride + i);
      scaled[j] = gap * precision[j];
      r2 += scaled[j] * gap;
    }
    const Vec k = Shape::value(r2);
    const Vec weight = run.weight * load(run.lane_weight + i);
    add_to(run.value + i, weight * k);
    const Vec share = run.factor * (weight * k);
    const Vec slope = 2 * run.factor * weight * Shape::slope(r2, k);
    add_to(run.a_share + i, share);
    if constexpr (BothDrawn) add_to(run.b_share + i, share);
    for (Index j = 0; j < d; ++j) {
      add_to(run.a_pull + j * run.a_stride + i, slope * scaled[j]);
      if constexpr (BothDrawn) add_to(run.b_pull + j * run.b_stride + i, -slope * scaled[j]);
    }
  }
}

inline void draw_gradients(const Kernel& kernel, const DrawGroups& in, const DrawGradients& out) {
  const Index count = in.count;
  const Index stride = 2 * in.half * count;
  std::fill_n(out.self, count, 0.0);
  std::fill_n(out.cross, count, 0.0);
  std::fill_n(out.share, stride, 0.0);
  std::fill_n(out.pull, kernel.dim * stride, 0.0);
  thread_local std::vector<double> lane_weight;
  lane_weight.assign(count, 0.0);
  for (Index t = 0; t < in.n_targets; ++t) {
    for (Index i = 0; i < count; ++i) lane_weight[i] += in.target_weights[t * count + i];
  }

  const auto add_term = [&]<class Shape>(const KernelTerm& term, Shape, auto d) {
    auto precision = scratch<1>(d);
    auto scaled = scratch<1>(d);
    for (Index j = 0; j < d; ++j) {
      precision[j] = splat(term.inverse_bandwidth[j] * term.inverse_bandwidth[j]);
    }
    for (Index a = 0; a < 2 * in.half; ++a) {
      const double weight = term.weight * in.draw_weights[a];
      for (Index b = in.half; out.self_factor != 0 && a < in.half && b < 2 * in.half; ++b) {
        add_pairs<true, Shape>(d, precision.data(), scaled.data(), count,
                               {in.draws + a * count, in.draws + b * count, stride, stride,
                                weight * in.draw_weights[b], lane_weight.data(), out.self_factor,
                                out.self, out.pull + a * count, out.share + a * count,
                                out.pull + b * count, out.share + b * count});
      }
      for (Index t = 0; out.cross_factor != 0 && t < in.n_targets; ++t) {
        add_pairs<false, Shape>(
            d, precision.data(), scaled.data(), count,
            {in.draws + a * count, in.targets + t * count, stride, in.n_targets * count, weight / 2,
             in.target_weights + t * count, out.cross_factor, out.cross, out.pull + a * count,
             out.share + a * count, nullptr, nullptr});
      }
    }
  };
  for (const KernelTerm& term : kernel.terms) {
    with_profile(term.profile, [&](auto shape) {
      with_dim(kernel.dim, [&](auto d) { add_term(term, shape, d); });
    });
  }
}

}  // namespace mmdkit::simd
