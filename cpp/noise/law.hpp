// A noise law fills buffers with standard draws. It knows nothing of error bars.
#pragma once

#include <memory>
#include <vector>

#include "random/key.hpp"
#include "simd/table.hpp"

namespace mmdkit::noise {

class Law {
 public:
  virtual ~Law() = default;

  // n independent draws.
  virtual void fill(random::Key key, double* out, Index n) const = 0;

  // n vectors, as (dim, n), for an error covariance to act on. An elliptical law overrides this
  // to share one scale among the entries of a vector.
  virtual void fill_vectors(random::Key key, double* out, Index dim, Index n) const {
    fill(key, out, dim * n);
  }

  // True if `fill` enters Python: call it on the calling thread, in large batches.
  [[nodiscard]] virtual bool is_callback() const { return false; }
};

using LawPointer = std::shared_ptr<Law>;

// The registry of native laws. Each file in this folder defines make_<name>.
#define MMDKIT_NOISE_LAWS(X) X(gaussian) X(laplace) X(uniform) X(student_t) X(empirical)

#define MMDKIT_DECLARE(name) LawPointer make_##name(const std::vector<double>& parameters);
MMDKIT_NOISE_LAWS(MMDKIT_DECLARE)
#undef MMDKIT_DECLARE

}  // namespace mmdkit::noise
