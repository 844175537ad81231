#pragma once

#include "simd/table.hpp"

namespace mmdkit::simd {

struct StreamOps {};

extern const StreamOps kStreamOps;

}  // namespace mmdkit::simd
