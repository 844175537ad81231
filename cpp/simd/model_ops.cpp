#include "simd/model_ops.hpp"

namespace mmdkit::simd {

const ModelOps kModelOps{};

}  // namespace mmdkit::simd
