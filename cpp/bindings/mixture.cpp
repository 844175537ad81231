// The latent mixture and its closed forms.
#include <optional>

#include "bindings/matrices.hpp"
#include "fit/integrated_objective.hpp"
#include "fit/mixture_objective.hpp"

namespace mmdkit::bindings {
namespace {

using fit::NoiseNodes;
using fit::RowBlocks;
using models::LatentMixture;
using models::RowMatrix;

// The lower triangles of (count, d, d) matrices, one a row.
RowMatrix to_triangles(const Array& array, Index count, Index d) {
  require(array.size() == count * d * d, "expected square matrices");
  RowMatrix triangles(count, triangle(d));
  for (Index m = 0; m < count; ++m) {
    for (Index i = 0; i < d; ++i) {
      std::copy_n(array.data() + (m * d + i) * d, i + 1, &triangles(m, triangle(i)));
    }
  }
  return triangles;
}

std::vector<double> to_map(const Array& map, Index d) {
  const RowMatrix packed = to_triangles(map, 1, d);
  return {packed.data(), packed.data() + packed.size()};
}

std::shared_ptr<RowBlocks> make_rows(const Array& values, const Array& weights, const Array& noise,
                                     const std::optional<Array>& roots) {
  require(values.ndim() == 2 && values.size() > 0 && weights.size() == values.shape(0),
          "values must be (n, dim), with n weights");
  const Index n = values.shape(0);
  const Index d = values.shape(1);
  const auto count = [&](const Array& matrices) {
    require(matrices.size() == d * d || matrices.size() == n * d * d, "error bars do not match");
    return matrices.size() / (d * d);
  };
  return std::make_shared<RowBlocks>(values.data(), weights.data(), noise.data(), count(noise),
                                     roots ? roots->data() : nullptr, roots ? count(*roots) : 0, n,
                                     d);
}

NoiseNodes make_nodes(const Array& weights, const Array& scales, const Array& biases) {
  const Index count = weights.size();
  require(count > 0 && biases.ndim() == 2 && biases.shape(0) == count,
          "noise nodes differ in number");
  return {to_vector(weights), to_triangles(scales, count, biases.shape(1)), to_matrix(biases)};
}

fit::GaussianKernel make_kernel(const Array& variances, const Array& heights) {
  require(variances.ndim() == 2 && variances.shape(0) == heights.size(),
          "each kernel term needs a height");
  return {to_matrix(variances), to_vector(heights)};
}

fit::IntegratedObjective make_integrated(const std::shared_ptr<LatentMixture>& model,
                                         const std::shared_ptr<RowBlocks>& rows,
                                         const Array& variances, const Array& heights,
                                         const std::shared_ptr<fit::NoisyDraws>& noise,
                                         std::uint64_t seed, Index passes) {
  require(model && rows && noise, "an argument is None");
  return {model, rows, make_kernel(variances, heights), noise, seed, passes};
}

fit::MixtureObjective make_objective(const std::shared_ptr<LatentMixture>& model,
                                     const std::shared_ptr<RowBlocks>& rows,
                                     const std::shared_ptr<RowBlocks>& self_rows,
                                     const Array& variances, const Array& heights,
                                     const NoiseNodes& nodes, const NoiseNodes& pair_nodes,
                                     const Array& map) {
  require(model && rows && self_rows, "an argument is None");

  return {model,
          rows,
          self_rows,
          make_kernel(variances, heights),
          nodes,
          pair_nodes,
          to_map(map, model->dim())};
}

}  // namespace

void bind_mixture(py::module_& module) {
  py::class_<LatentMixture, models::Model, std::shared_ptr<LatentMixture>>(module, "LatentMixture")
      .def(py::init([](Index dim, Index n_components, bool response, const Array& covariates) {
             return LatentMixture(dim, n_components, response, to_matrix(covariates));
           }),
           py::arg("dim"), py::arg("n_components"), py::arg("response"), py::arg("covariates"));
  py::class_<RowBlocks, std::shared_ptr<RowBlocks>>(module, "RowBlocks")
      .def(py::init(&make_rows), py::arg("values"), py::arg("weights"), py::arg("noise"),
           py::arg("roots"));
  py::class_<NoiseNodes>(module, "NoiseNodes")
      .def(py::init(&make_nodes), py::arg("weights"), py::arg("scales"), py::arg("biases"));
  py::class_<fit::MixtureObjective, fit::Objective, std::shared_ptr<fit::MixtureObjective>>(
      module, "MixtureObjective")
      .def(py::init(&make_objective), py::arg("model"), py::arg("rows"), py::arg("self_rows"),
           py::arg("variances"), py::arg("heights"), py::arg("nodes"), py::arg("pair_nodes"),
           py::arg("map"));
  py::class_<fit::IntegratedObjective, fit::StochasticObjective,
             std::shared_ptr<fit::IntegratedObjective>>(module, "IntegratedObjective")
      .def(py::init(&make_integrated), py::arg("model"), py::arg("rows"), py::arg("variances"),
           py::arg("heights"), py::arg("noise"), py::arg("seed"), py::arg("passes"));
}

}  // namespace mmdkit::bindings
