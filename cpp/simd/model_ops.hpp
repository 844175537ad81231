#pragma once

#include "simd/table.hpp"

namespace mmdkit::simd {

struct ModelOps {};

extern const ModelOps kModelOps;

}  // namespace mmdkit::simd
