// A kernel as the core sees it: k(x, y) = Σ weight · profile(‖(x − y) ∘ inverse_bandwidth‖²).
#pragma once

#include <cstdint>
#include <vector>

#include "simd/table.hpp"

namespace mmdkit {

// The registry of radial profiles. simd/profiles.hpp defines a struct of each name.
#define MMDKIT_PROFILES(X) \
  X(Gaussian) X(Laplace) X(Matern32) X(Matern52) X(Cauchy) X(InverseMultiquadric)

enum class Profile : std::uint8_t {
#define MMDKIT_ENUMERATOR(name) name,
  MMDKIT_PROFILES(MMDKIT_ENUMERATOR)
#undef MMDKIT_ENUMERATOR
};

struct KernelTerm {
  Profile profile;
  std::vector<double> inverse_bandwidth;  // (dim,); zero for a column that the term ignores
  double weight;
};

struct Kernel {
  Index dim;
  std::vector<KernelTerm> terms;
};

}  // namespace mmdkit
