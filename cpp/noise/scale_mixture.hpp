// Laws of the form √s · z, with z standard normal and s a random variance.
#pragma once

#include <cmath>

#include "noise/law.hpp"
#include "simd/variate_ops.hpp"

namespace mmdkit::noise {

class ScaleMixture : public Law {
 public:
  void fill_vectors(random::Key key, double* out, Index dim, Index n) const final {
    std::vector<double> variance(n);
    fill_variances(key.fold(0), variance.data(), n);
    simd::active().variates->normal(key.fold(1), out, dim * n);
    for (Index j = 0; j < dim; ++j) {
      for (Index i = 0; i < n; ++i) out[j * n + i] *= std::sqrt(variance[i]);
    }
  }

 private:
  virtual void fill_variances(random::Key key, double* out, Index n) const = 0;
};

}  // namespace mmdkit::noise
