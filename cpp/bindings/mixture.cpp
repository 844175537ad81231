// The latent mixture and its closed forms.
#include <optional>

#include "bindings/common.hpp"
#include "fit/integrated_objective.hpp"
#include "fit/mixture_likelihood.hpp"
#include "fit/mixture_objective.hpp"

namespace mmdkit::bindings {
namespace {

using fit::MixtureLikelihood;
using fit::NoiseNodes;
using fit::RowBlocks;
using models::LatentMixture;
using models::RowMatrix;

RowMatrix to_matrix(const Array& array) {
  require(array.ndim() == 2, "expected a matrix");
  return Eigen::Map<const RowMatrix>(array.data(), array.shape(0), array.shape(1));
}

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

NoiseNodes make_nodes(const IndexArray& slots, const Array& weights, const Array& scales,
                      const Array& spreads, const Array& offsets, const Array& biases) {
  const Index count = slots.size();
  require(offsets.ndim() == 2 && offsets.shape(0) == count && weights.size() == count &&
              biases.ndim() == 2 && biases.shape(0) == count && biases.size() == offsets.size(),
          "noise nodes differ in number");
  const Index d = offsets.shape(1);
  return {{slots.data(), slots.data() + count}, to_vector(weights), to_triangles(scales, count, d),
          to_triangles(spreads, count, d),      to_matrix(offsets), to_matrix(biases)};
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

MixtureLikelihood make_likelihood(const std::shared_ptr<LatentMixture>& model,
                                  const std::shared_ptr<RowBlocks>& rows, const Array& floor,
                                  const NoiseNodes& nodes, const Array& map) {
  require(model && rows, "an argument is None");
  return {model, rows, to_vector(floor), nodes, to_map(map, model->dim())};
}

Eigen::VectorXd parameters(const MixtureLikelihood& likelihood, const Array& theta) {
  require(theta.size() == likelihood.model().n_params(), "expected one number a parameter");
  return Eigen::Map<const Eigen::VectorXd>(theta.data(), theta.size());
}

const double* per_row(const MixtureLikelihood& likelihood, const Array& array) {
  require(array.size() == likelihood.n_rows(), "expected one number a row");
  return array.data();
}

py::tuple posterior(const MixtureLikelihood& likelihood, const Array& theta, bool with_gradients) {
  const auto at = parameters(likelihood, theta);
  const LatentMixture& model = likelihood.model();
  Array log_density(likelihood.n_rows());
  Array gradients(
      {with_gradients ? likelihood.n_rows() : 0, model.n_components(), model.component_size()});
  double* densities_out = log_density.mutable_data();
  double* gradients_out = with_gradients ? gradients.mutable_data() : nullptr;
  {
    const py::gil_scoped_release release;
    likelihood.posterior(at.data(), densities_out, gradients_out);
  }
  return py::make_tuple(log_density, gradients);
}

Array information(const MixtureLikelihood& likelihood, const Array& theta,
                  const Array& background) {
  const auto at = parameters(likelihood, theta);
  const double* densities = per_row(likelihood, background);
  Eigen::MatrixXd matrix;
  {
    const py::gil_scoped_release release;
    matrix = likelihood.information(at.data(), densities);
  }
  return Array({at.size(), at.size()}, matrix.data());
}

Array climb(const MixtureLikelihood& likelihood, const Array& theta, const Array& background,
            const Array& units, double tolerance, Index max_steps) {
  auto at = parameters(likelihood, theta);
  const auto scales = parameters(likelihood, units);
  const double* densities = per_row(likelihood, background);
  {
    const py::gil_scoped_release release;
    likelihood.climb(at, densities, scales, tolerance, max_steps);
  }
  return Array(at.size(), at.data());
}

}  // namespace

void bind_mixture(py::module_& module) {
  py::class_<LatentMixture, models::Model, std::shared_ptr<LatentMixture>>(module, "LatentMixture")
      .def(py::init([](Index dim, Index n_components, bool response, const Array& covariates) {
        return LatentMixture(dim, n_components, response, to_matrix(covariates));
      }));
  py::class_<RowBlocks, std::shared_ptr<RowBlocks>>(module, "RowBlocks").def(py::init(&make_rows));
  py::class_<NoiseNodes>(module, "NoiseNodes").def(py::init(&make_nodes));
  py::class_<fit::MixtureObjective, fit::Objective, std::shared_ptr<fit::MixtureObjective>>(
      module, "MixtureObjective")
      .def(py::init(&make_objective));
  py::class_<fit::IntegratedObjective, fit::StochasticObjective,
             std::shared_ptr<fit::IntegratedObjective>>(module, "IntegratedObjective")
      .def(py::init(&make_integrated));
  py::class_<MixtureLikelihood>(module, "MixtureLikelihood")
      .def(py::init(&make_likelihood))
      .def("posterior", posterior)
      .def("information", information)
      .def("climb", climb);
}

}  // namespace mmdkit::bindings
