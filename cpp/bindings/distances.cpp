#include <algorithm>
#include <cmath>

#include "bindings/common.hpp"
#include "distances/cdf_gap.hpp"

namespace mmdkit::bindings {
namespace {

// These are copied, since another thread could change a checked value and so stall a loop.
std::vector<double> lengths(const Array& array) {
  std::vector<double> values = to_vector(array);
  require(std::ranges::all_of(values, [](double v) { return std::isnormal(v) && v > 0; }),
          "widths and shifts must be positive and finite");
  return values;
}

std::vector<double> heights(const Array& array, const Array& widths) {
  std::vector<double> values = to_vector(array);
  require(array.size() == widths.size(), "there must be one gap for each cell");
  require(std::ranges::all_of(values, [](double v) { return std::abs(v) < 2; }),
          "gaps must be differences of probabilities");
  return values;
}

Array best_rises(const Array& widths, const Array& means, double bound) {
  require(bound > 0 && bound < 1e300, "the bound must be positive and finite");
  const auto width = lengths(widths);
  const auto mean = heights(means, widths);
  std::vector<double> rises;
  {
    const py::gil_scoped_release release;
    rises = distances::best_rises(width, mean, bound);
  }
  return to_array(rises);
}

Array shift_energies(const Array& widths, const Array& starts, const Array& ends,
                     const Array& shifts) {
  const auto width = lengths(widths);
  const auto start = heights(starts, widths);
  const auto end = heights(ends, widths);
  const auto shift = lengths(shifts);
  std::vector<double> energies;
  {
    const py::gil_scoped_release release;
    energies = distances::shift_energies({width, start, end}, shift);
  }
  return to_array(energies);
}

}  // namespace

void bind_distances(py::module_& module) {
  module.def("best_rises", &best_rises);
  module.def("shift_energies", &shift_energies);
}

}  // namespace mmdkit::bindings
