#include "bindings/common.hpp"

namespace mmdkit::bindings {

void bind_fit(py::module_& /*module*/) {}

}  // namespace mmdkit::bindings
