#include "noise/law.hpp"
#include "simd/variate_ops.hpp"

namespace mmdkit::noise {
namespace {

struct Gaussian final : Law {
  void fill(random::Key key, double* out, Index n) const override {
    simd::active().variates->normal(key, out, n);
  }
};

}  // namespace

LawPointer make_gaussian(const std::vector<double>& /*parameters*/) {
  return std::make_shared<Gaussian>();
}

}  // namespace mmdkit::noise
