// The seam between `_core`, built for the baseline instruction set, and the `_simd_*` modules,
// each built from this folder for one instruction set. A module hands over one Table.
#pragma once

#include <cstddef>

namespace mmdkit {

using Index = std::ptrdiff_t;

// Every path's vector width divides this. Buffers handed to vector code are padded to it.
inline constexpr Index kPad = 8;
constexpr Index ceil_div(Index n, Index step) { return (n + step - 1) / step; }
constexpr Index padded(Index n, Index step = kPad) { return ceil_div(n, step) * step; }

namespace simd {

struct VariateOps;
struct GramOps;
struct StreamOps;
struct FitOps;
struct ModelOps;
struct SiteOps;

struct Table {
  const char* name;
  const VariateOps* variates;
  const GramOps* gram;
  const StreamOps* stream;
  const FitOps* fit;
  const ModelOps* models;
  const SiteOps* sites;
};

inline constexpr const char* kCapsuleName = "mmdkit.simd_table";

// The path in use. Only `_core` defines it.
const Table& active();

}  // namespace simd
}  // namespace mmdkit
