// What every binding shares. A binding checks shapes, makes views, releases the GIL and makes one
// call. Checks here keep the process safe; the messages that users see come from Python.
#pragma once

#include <pybind11/numpy.h>
#include <pybind11/pybind11.h>
#include <pybind11/stl.h>

#include <stdexcept>
#include <vector>

#include "simd/table.hpp"

namespace mmdkit::bindings {

namespace py = pybind11;

// An array that is not aligned, as one received by a Dask worker may be, is copied too.
inline constexpr int kPlainLayout = int{py::array::c_style} | int{py::array::forcecast} |
                                    int{py::detail::npy_api::NPY_ARRAY_ALIGNED_};
using Array = py::array_t<double, kPlainLayout>;
using IndexArray = py::array_t<Index, kPlainLayout>;

inline void require(bool condition, const char* message) {
  if (!condition) throw std::invalid_argument(message);
}

inline std::vector<double> to_vector(const Array& array) {
  return {array.data(), array.data() + array.size()};
}

inline std::vector<Index> to_indices(const IndexArray& array) {
  return {array.data(), array.data() + array.size()};
}

inline Array to_array(const std::vector<double>& values) {
  return Array(std::ssize(values), values.data());
}

template <class Call>
auto without_gil(Call call) {
  const py::gil_scoped_release release;
  return call();
}

// Each fills one submodule of `_core`.
void bind_runtime(py::module_& module);
void bind_kernel(py::module_& module);
void bind_noise(py::module_& module);
void bind_gram(py::module_& module);
void bind_stream(py::module_& module);
void bind_fit(py::module_& module);
void bind_mixture(py::module_& module);  // part of `fit`
void bind_models(py::module_& module);
void bind_distances(py::module_& module);

}  // namespace mmdkit::bindings
