#include <algorithm>

#include "bindings/common.hpp"
#include "gram/bins.hpp"
#include "gram/columns.hpp"
#include "gram/line.hpp"
#include "gram/permutation.hpp"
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

double line_sum(const Kernel& kernel, const Array& x, const Array& y) {
  require(kernel.dim == 1, "the kernel must have one column");
  const Sample first = view(x, 1), second = view(y, 1);
  const py::gil_scoped_release release;
  return gram::line_sum(kernel, first, second);
}

py::tuple permute(const std::vector<Kernel>& kernels, const Array& x, const Array& y,
                  const gram::Splits& splits) {
  const Index dim = common_dim(kernels), count = std::ssize(kernels);
  const Sample first = view(x, dim), second = view(y, dim);
  require(splits.rows(0) == first.count && splits.rows(1) == second.count,
          "the splits are of other samples");
  gram::Permuted result;
  {
    const py::gil_scoped_release release;
    result = gram::permute(kernels, first, second, splits);
  }
  return py::make_tuple(
      Array({count, splits.count()}, result.mmd2.data()),
      Array({count, Index{2}, first.count + second.count}, result.row_sums.data()),
      Array({count, Index{3}}, result.squares.data()));
}

py::tuple permute_on_line(const Array& gaps, const IndexArray& order, const gram::Splits& splits) {
  const Index n = splits.rows(0) + splits.rows(1);
  const std::vector<Index> rows = to_indices(order);
  require(gaps.size() == n - 1 && order.size() == n && !splits.grouped() &&
              std::ranges::all_of(rows, [n](Index row) { return row >= 0 && row < n; }),
          "the splits are of other samples");
  gram::PermutedOnLine result;
  {
    const py::gil_scoped_release release;
    result = gram::permute_on_line(gaps.data(), rows, splits);
  }
  return py::make_tuple(to_array(result.mmd2), result.mean_value);
}

void add_bin_sums(const std::vector<Kernel>& kernels, const Array& rows, const IndexArray& bins,
                  const Array& points, py::array_t<double, py::array::c_style> sums) {
  const Index dim = common_dim(kernels);
  const Sample first = view(rows, dim), second = view(points, dim);
  require(bins.size() == first.count, "there must be a bin for each row");
  require(sums.ndim() == 3 && sums.shape(0) == std::ssize(kernels) && sums.shape(2) == second.count,
          "sums must be (kernels, bins, points)");
  const std::vector<Index> bin = to_indices(bins);
  const Index count = sums.shape(1);
  double* out = sums.mutable_data();
  const py::gil_scoped_release release;
  gram::add_bin_sums(kernels, first, bin.data(), count, second, out);
}

Array marked_bin_sums(const Array& pairs, const Array& singles, const gram::Splits& splits) {
  const Index units = splits.units();
  require(singles.ndim() == 2 && singles.shape(0) == units && singles.shape(1) % gram::kGroup == 0,
          "singles must be (units, a multiple of GROUP)");
  require(pairs.size() == units * singles.size(), "pairs must be (units, units, width)");
  const Index width = singles.shape(1);
  Array sums({splits.count(), Index{2}, width});
  double* out = sums.mutable_data();
  {
    const py::gil_scoped_release release;
    gram::marked_bin_sums(pairs.data(), singles.data(), width, splits, out);
  }
  return sums;
}

IndexArray list_marked(const gram::Splits& splits, Index first, Index count) {
  require(first >= 0 && count >= 0 && count <= splits.count() - first, "there are no such splits");
  IndexArray marked({count, splits.chosen()});
  splits.list_marked(first, count, marked.mutable_data());
  return marked;
}

Array column_scores(const py::array_t<std::uint8_t, kPlainLayout>& cells,
                    const std::vector<Array>& bases, const std::vector<Index>& ordered,
                    const IndexArray& bins, const gram::Splits& splits) {
  const Index count = std::ssize(bases), rows = bins.size();
  require(cells.size() == count * rows && std::ssize(ordered) == count && rows < INT32_MAX,
          "cells must be (columns, rows)");
  const std::vector<Index> bin = to_indices(bins);
  require(rows > 0 && std::ranges::min(bin) >= 0 && std::ranges::max(bin) < splits.units(),
          "the splits are of other bins");
  std::vector<gram::Column> columns;
  columns.reserve(count);
  for (Index j = 0; j < count; ++j) {
    const std::uint8_t* cell = cells.data() + j * rows;
    require(bases[j].ndim() == 2 && *std::max_element(cell, cell + rows) < bases[j].shape(1) &&
                ordered[j] <= bases[j].shape(1),
            "a basis must be (features, cells)");
    columns.push_back({cell, bases[j].shape(1), ordered[j], bases[j].data(), bases[j].shape(0)});
  }
  Array scores({count, splits.count()});
  double* out = scores.mutable_data();
  {
    const py::gil_scoped_release release;
    gram::column_scores(columns, bin, splits, out);
  }
  return scores;
}

gram::Splits make_splits(const IndexArray& x_sizes, const IndexArray& y_sizes, Index count,
                         std::optional<std::uint64_t> seed) {
  return {to_indices(x_sizes), to_indices(y_sizes), count, seed};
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

Array distances_with_ties(const Array& rest, const Array& tied, double copies) {
  const Sample others = view(rest, tied.size());
  require(copies >= 0 && copies < 1e300, "copies must be a count");
  std::vector<double> distances;
  {
    const py::gil_scoped_release release;
    distances = gram::typical_distances(others, tied.data(), copies);
  }
  return to_array(distances);
}

}  // namespace

void bind_gram(py::module_& module) {
  module.def("block_sums", block_sums);
  module.def("row_sums", row_sums);
  module.def("matrix", matrix);
  module.def("line_sum", line_sum);
  py::class_<gram::Splits>(module, "Splits")
      .def(py::init(&make_splits))
      .def("list_marked", list_marked, py::arg("first"), py::arg("count"));
  module.attr("GROUP") = gram::kGroup;
  module.def("add_bin_sums", add_bin_sums, py::arg("kernels"), py::arg("rows"), py::arg("bins"),
             py::arg("points"), py::arg("sums").noconvert());
  module.def("marked_bin_sums", marked_bin_sums, py::arg("pairs"), py::arg("singles"),
             py::arg("splits"));
  module.def("column_scores", column_scores, py::arg("cells"), py::arg("bases"), py::arg("ordered"),
             py::arg("bins"), py::arg("splits"));
  module.def("permute", permute);
  module.def("permute_on_line", permute_on_line);
  module.def("typical_distances", typical_distances);
  module.def("distances_with_ties", distances_with_ties);
}

}  // namespace mmdkit::bindings
