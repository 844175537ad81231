#include "simd/gram_ops.hpp"

namespace mmdkit::simd {

const GramOps kGramOps{};

}  // namespace mmdkit::simd
