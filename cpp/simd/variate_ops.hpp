// Buffers of random variates. Each fills out[0 … n) for any n; entry i depends on (key, i) alone.
#pragma once

#include "random/key.hpp"
#include "simd/table.hpp"

namespace mmdkit::simd {

struct VariateOps {
  void (*uniform)(random::Key key, double* out, Index n);  // on (0, 1), ends excluded
  void (*normal)(random::Key key, double* out, Index n);
  void (*exponential)(random::Key key, double* out, Index n);
  void (*laplace)(random::Key key, double scale, double* out, Index n);
  void (*student_t)(random::Key key, double df, double scale, double* out, Index n);
};

extern const VariateOps kVariateOps;

}  // namespace mmdkit::simd
