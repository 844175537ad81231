#include <numbers>

#include "noise/law.hpp"
#include "simd/variate_ops.hpp"

namespace mmdkit::noise {
namespace {

// On (−√3, √3), for unit variance.
struct Uniform final : Law {
  void fill(random::Key key, double* out, Index n) const override {
    simd::active().variates->uniform(key, out, n);
    for (Index i = 0; i < n; ++i) out[i] = (2 * out[i] - 1) * std::numbers::sqrt3;
  }
};

}  // namespace

LawPointer make_uniform(const std::vector<double>& /*parameters*/) {
  return std::make_shared<Uniform>();
}

}  // namespace mmdkit::noise
