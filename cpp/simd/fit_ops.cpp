#include "simd/fit_ops.hpp"

namespace mmdkit::simd {

const FitOps kFitOps{};

}  // namespace mmdkit::simd
