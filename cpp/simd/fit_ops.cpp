#include "simd/fit_ops.hpp"

#include "simd/bumps.hpp"
#include "simd/draw_gradients.hpp"
#include "simd/gaussian_terms.hpp"

namespace mmdkit::simd {
namespace {

void add_weighted(const double* rows, Index n_features, const double* weights, Index count,
                  double* totals) {
  for (Index f = 0; f < n_features; ++f) {
    Vec total{};
    for (Index i = 0; i < count; i += kLanes) {
      total += load(weights + i) * load(rows + f * kBumpRows + i);
    }
    totals[f] += sum(total);
  }
}

void add_scaled(double a, const double* x, Index count, double* out) {
  for (Index i = 0; i < count; i += kLanes) add_to(out + i, a * load(x + i));
}

void add_product(double a, const double* x, const double* y, Index count, double* out) {
  for (Index i = 0; i < count; i += kLanes) add_to(out + i, a * load(x + i) * load(y + i));
}

}  // namespace

const FitOps kFitOps{add_bumps,     add_moments,    add_weighted,   add_scaled,
                     add_product,   draw_gradients, term_exponents, normalise_terms,
                     add_term_sums, term_scores,    add_gram};

}  // namespace mmdkit::simd
