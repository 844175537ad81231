#include "kernel/kernel.hpp"

#include <cmath>
#include <string>
#include <tuple>

#include "bindings/common.hpp"

namespace mmdkit::bindings {
namespace {

Profile profile_named(const std::string& name) {
#define MMDKIT_MATCH(profile) \
  if (name == #profile) return Profile::profile;
  MMDKIT_PROFILES(MMDKIT_MATCH)
#undef MMDKIT_MATCH
  throw std::invalid_argument("unknown kernel profile " + name);
}

Kernel make_kernel(const std::vector<std::tuple<std::string, Array, double>>& terms) {
  require(!terms.empty(), "a kernel needs at least one term");
  Kernel kernel{std::get<1>(terms[0]).size(), {}};
  require(kernel.dim > 0, "a kernel needs at least one column");
  for (const auto& [name, inverse_bandwidth, weight] : terms) {
    require(inverse_bandwidth.size() == kernel.dim, "kernel terms differ in dimension");
    kernel.terms.push_back({profile_named(name), to_vector(inverse_bandwidth), weight});
    for (const double inverse : kernel.terms.back().inverse_bandwidth) {
      require(std::isfinite(inverse) && inverse >= 0, "bandwidths must be positive");
    }
  }
  return kernel;
}

}  // namespace

void bind_kernel(py::module_& module) {
  py::class_<Kernel>(module, "Kernel").def(py::init(&make_kernel));
}

}  // namespace mmdkit::bindings
