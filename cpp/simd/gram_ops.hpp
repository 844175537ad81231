#pragma once

#include "simd/table.hpp"

namespace mmdkit::simd {

struct GramOps {};

extern const GramOps kGramOps;

}  // namespace mmdkit::simd
