// Lets one body serve every dimension, unrolled and in registers for the small ones.
#pragma once

#include <array>
#include <type_traits>
#include <vector>

#include "simd/vec.hpp"

namespace mmdkit::simd {

// Calls body(dim), with a compile-time constant where dim is small.
template <class Body>
MMDKIT_INLINE void with_dim(Index dim, Body&& body) {
  switch (dim) {
    case 1:
      return body(std::integral_constant<Index, 1>{});
    case 2:
      return body(std::integral_constant<Index, 2>{});
    case 3:
      return body(std::integral_constant<Index, 3>{});
    default:
      return body(dim);
  }
}

// Room for dim^Power vectors.
template <int Power, Index Dim>
auto scratch(std::integral_constant<Index, Dim> /*dim*/) {
  return std::array<Vec, Power == 1 ? Dim : Dim * Dim>{};
}
template <int Power>
auto scratch(Index dim) {
  return std::vector<Vec>(Power == 1 ? dim : dim * dim);
}

}  // namespace mmdkit::simd
