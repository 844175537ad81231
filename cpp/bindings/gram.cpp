#include "bindings/common.hpp"
#include "gram/sums.hpp"
#include "gram/typical_distances.hpp"

namespace mmdkit::bindings {
namespace {

using gram::Sample;

Sample view(const Array& rows, Index dim) {
  require(rows.ndim() == 2 && rows.shape(1) == dim && dim > 0, "samples must be (rows, dim)");
  return {rows.data(), rows.shape(0), dim};
}

Index common_dim(const std::vector<Kernel>& kernels) {
  require(!kernels.empty(), "there must be a kernel");
  for (const Kernel& kernel : kernels)
    require(kernel.dim == kernels[0].dim, "kernels differ in dim");
  return kernels[0].dim;
}

std::array<double, 3> block_sums(const Kernel& kernel, const Array& x, const Array& y,
                                 bool within) {
  const Sample first = view(x, kernel.dim), second = view(y, kernel.dim);
  const py::gil_scoped_release release;
  return gram::block_sums(kernel, first, second,
                          within ? gram::Pairs::kAll : gram::Pairs::kBetween);
}

Array row_sums(const std::vector<Kernel>& kernels, const Array& x, const Array& y) {
  const Index dim = common_dim(kernels);
  const Sample first = view(x, dim), second = view(y, dim);
  Array sums({std::ssize(kernels), first.count});
  double* out = sums.mutable_data();
  {
    const py::gil_scoped_release release;
    gram::row_sums(kernels, first, second, out);
  }
  return sums;
}

Array matrix(const Kernel& kernel, const Array& x, const Array& y) {
  const Sample first = view(x, kernel.dim), second = view(y, kernel.dim);
  Array values({first.count, second.count});
  double* out = values.mutable_data();
  {
    const py::gil_scoped_release release;
    gram::matrix(kernel, first, second, out);
  }
  return values;
}

Array typical_distances(const std::vector<Array>& arrays) {
  require(!arrays.empty() && arrays[0].ndim() == 2, "samples must be (rows, dim)");
  std::vector<Sample> samples;
  samples.reserve(arrays.size());
  for (const Array& array : arrays) samples.push_back(view(array, arrays[0].shape(1)));
  std::vector<double> distances;
  {
    const py::gil_scoped_release release;
    distances = gram::typical_distances(samples);
  }
  return to_array(distances);
}

}  // namespace

void bind_gram(py::module_& module) {
  module.def("block_sums", block_sums);
  module.def("row_sums", row_sums);
  module.def("matrix", matrix);
  module.def("typical_distances", typical_distances);
}

}  // namespace mmdkit::bindings
