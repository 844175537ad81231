#include "bindings/common.hpp"

namespace mmdkit::bindings {
void bind_curve(py::module_& module);
}

PYBIND11_MODULE(_core, core) {
  using namespace mmdkit::bindings;
  const auto add = [&core](const char* name, void (*bind)(py::module_&)) {
    py::module_ submodule = core.def_submodule(name);
    bind(submodule);
  };
  add("runtime", bind_runtime);
  add("kernel", bind_kernel);
  add("noise", bind_noise);
  add("gram", bind_gram);
  add("stream", bind_stream);
  add("fit", bind_fit);
  add("models", bind_models);
  add("distances", bind_distances);
  add("curve", bind_curve);
}
