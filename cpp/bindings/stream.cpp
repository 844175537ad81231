#include "bindings/common.hpp"

namespace mmdkit::bindings {

void bind_stream(py::module_& /*module*/) {}

}  // namespace mmdkit::bindings
