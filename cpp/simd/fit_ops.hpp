#pragma once

#include "simd/table.hpp"

namespace mmdkit::simd {

struct FitOps {};

extern const FitOps kFitOps;

}  // namespace mmdkit::simd
