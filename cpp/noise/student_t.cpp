#include <stdexcept>

#include "noise/scale_mixture.hpp"
#include "random/generator.hpp"

namespace mmdkit::noise {
namespace {

// Scaled to unit variance: s = (df − 2) / χ²(df).
class StudentT final : public ScaleMixture {
 public:
  explicit StudentT(double df) : df_(df) {}

  void fill(random::Key key, double* out, Index n) const override {
    simd::active().variates->student_t(key, df_, std::sqrt(1 - 2 / df_), out, n);
  }

 private:
  void fill_variances(random::Key key, double* out, Index n) const override {
    random::Generator generator(key);
    for (Index i = 0; i < n; ++i) out[i] = (df_ / 2 - 1) / generator.gamma(df_ / 2);
  }

  double df_;
};

}  // namespace

LawPointer make_student_t(const std::vector<double>& parameters) {
  if (parameters.size() != 1 || !std::isfinite(parameters[0]) || parameters[0] <= 2) {
    throw std::invalid_argument("Student t noise takes one finite df above 2");
  }
  return std::make_shared<StudentT>(parameters[0]);
}

}  // namespace mmdkit::noise
