#include "bindings/common.hpp"

namespace mmdkit::bindings {

void bind_gram(py::module_& /*module*/) {}

}  // namespace mmdkit::bindings
