#include <algorithm>
#include <stdexcept>
#include <utility>

#include "noise/law.hpp"
#include "simd/variate_ops.hpp"

namespace mmdkit::noise {
namespace {

// Resamples a table of values.
class Empirical final : public Law {
 public:
  explicit Empirical(std::vector<double> values) : values_(std::move(values)) {}

  void fill(random::Key key, double* out, Index n) const override {
    simd::active().variates->uniform(key, out, n);
    const auto size = static_cast<Index>(values_.size());
    for (Index i = 0; i < n; ++i) {
      out[i] = values_[std::min(static_cast<Index>(out[i] * size), size - 1)];
    }
  }

 private:
  std::vector<double> values_;
};

}  // namespace

LawPointer make_empirical(const std::vector<double>& parameters) {
  if (parameters.empty()) throw std::invalid_argument("empirical noise needs at least one draw");
  return std::make_shared<Empirical>(parameters);
}

}  // namespace mmdkit::noise
