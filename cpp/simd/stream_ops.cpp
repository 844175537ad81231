#include "simd/stream_ops.hpp"

namespace mmdkit::simd {

const StreamOps kStreamOps{};

}  // namespace mmdkit::simd
