#include <numbers>

#include "noise/scale_mixture.hpp"

namespace mmdkit::noise {
namespace {

struct Laplace final : ScaleMixture {
  void fill(random::Key key, double* out, Index n) const override {
    simd::active().variates->laplace(key, 1 / std::numbers::sqrt2, out, n);
  }
  void fill_variances(random::Key key, double* out, Index n) const override {
    simd::active().variates->exponential(key, out, n);
  }
};

}  // namespace

LawPointer make_laplace(const std::vector<double>& /*parameters*/) {
  return std::make_shared<Laplace>();
}

}  // namespace mmdkit::noise
