#include "bindings/common.hpp"

namespace mmdkit::bindings {

void bind_models(py::module_& /*module*/) {}

}  // namespace mmdkit::bindings
