// Laws on the line with their exact objectives, and models that wrap another or a callback.
#include <string>

#include "bindings/callback_model.hpp"
#include "bindings/common.hpp"
#include "fit/gaussian_regression_objective.hpp"
#include "fit/law_objective.hpp"
#include "fit/line_readings.hpp"
#include "fit/logistic_objective.hpp"
#include "fit/regression_objective.hpp"
#include "models/restricted.hpp"

namespace mmdkit::bindings {
namespace {

using models::NodeModel;
using NodePointer = std::shared_ptr<NodeModel>;

models::Law find_law(const std::string& name) {
#define MMDKIT_MATCH(law) \
  if (name == #law) return models::law##_law();
  MMDKIT_LAWS(MMDKIT_MATCH)
#undef MMDKIT_MATCH
  throw std::invalid_argument("unknown law " + name);
}

// From (5, rules, sites). A site whose log weight is not finite is left out.
std::vector<std::vector<models::Site>> read_rules(const Array& array) {
  require(array.ndim() == 3 && array.shape(0) == 5, "sites must be (5, rules, sites)");
  const auto at = array.unchecked<3>();
  std::vector<std::vector<models::Site>> rules(at.shape(1));
  for (Index g = 0; g < at.shape(1); ++g) {
    for (Index a = 0; a < at.shape(2); ++a) {
      if (!std::isfinite(at(2, g, a))) continue;
      rules[g].push_back({at(0, g, a), at(1, g, a), at(2, g, a), at(3, g, a), at(4, g, a)});
    }
  }
  return rules;
}

std::vector<fit::Blur> read_blurs(const Array& array) {
  require(array.ndim() == 2 && array.shape(1) == 3, "blurs must be (count, 3)");
  std::vector<fit::Blur> blurs(array.shape(0));
  for (Index b = 0; b < array.shape(0); ++b) {
    blurs[b] = {array.at(b, 0), array.at(b, 1), array.at(b, 2)};
  }
  return blurs;
}

NodeModel make_node_model(const std::string& law, const Array& sites, bool logarithmic,
                          const Array& origin, const Array& basis, const Array& direction,
                          const Array& offsets, const Array& covariates, const IndexArray& groups) {
  return {find_law(law),
          read_rules(sites),
          logarithmic,
          {to_vector(origin), to_vector(basis), to_vector(direction), to_vector(offsets),
           to_vector(covariates)},
          to_indices(groups)};
}

// (3, 1 + k, count): the weights, means and variances, each followed by its weighted slopes.
Array nodes(const NodeModel& model, const Array& theta, Index row) {
  require(theta.size() == model.n_params() && row >= 0 &&
              row < std::max<Index>(model.conditional_rows(), 1),
          "theta or the row does not match the model");
  using models::Nodes;
  Nodes found;
  model.nodes(theta.data(), row, found);
  const Index k = model.law().n_params;
  Array result({Index{3}, 1 + k, found.count});
  double* out = result.mutable_data();
  for (const auto field : {Nodes::kWeight, Nodes::kMean, Nodes::kVariance}) {
    out = std::copy_n(found.values(field), found.count, out);
    for (Index j = 0; j < k; ++j) out = std::copy_n(found.slopes(field, j), found.count, out);
  }
  return result;
}

fit::LawObjective make_law_objective(const NodePointer& model, const Array& values,
                                     const Array& weights, const Array& once, const Array& twice,
                                     const Array& errors, const Array& levels,
                                     const Array& shares) {
  require(model != nullptr, "model is None");
  return {model,
          to_vector(values),
          to_vector(weights),
          {read_blurs(once), read_blurs(twice), to_vector(errors), to_vector(levels),
           to_vector(shares)}};
}

Array line_probabilities(const Array& nodes, const Array& readings, const Array& noise) {
  require(nodes.ndim() == 3 && nodes.shape(0) == 4 && nodes.shape(1) >= 1 &&
              nodes.shape(1) <= 1 + models::kMostParams && nodes.shape(2) >= 1,
          "nodes must be (4, 1 + parameters, count)");
  require(readings.ndim() == 2 && readings.shape(1) == 4, "readings must be (n, 4)");
  require(noise.ndim() == 2 && noise.shape(1) == 3, "noise must be (count, 3)");
  Array result({readings.shape(0), nodes.shape(1)});
  double* out = result.mutable_data();
  {
    const py::gil_scoped_release release;
    fit::line_probabilities(nodes.data(), nodes.shape(2), nodes.shape(1) - 1, readings.data(),
                            readings.shape(0), noise.data(), noise.shape(0), out);
  }
  return result;
}

fit::RegressionObjective make_regression(const NodePointer& model, const Array& values,
                                         const Array& weights, const Array& kernel,
                                         const IndexArray& starts, const IndexArray& partners,
                                         const Array& pair_weights) {
  require(model != nullptr, "model is None");
  return {model,
          to_vector(values),
          to_vector(weights),
          read_blurs(kernel),
          {to_indices(starts), to_indices(partners), to_vector(pair_weights)}};
}

fit::LogisticObjective make_logistic(const Array& margins, const Array& covariates,
                                     const Array& weights, double cushion) {
  return {to_vector(margins), to_vector(covariates), to_vector(weights), cushion};
}

fit::GaussianRegressionObjective make_gaussian(const Array& residuals, const Array& covariates,
                                               const Array& weights, const Array& kernel, double sd,
                                               bool free_sd) {
  return {to_vector(residuals),
          to_vector(covariates),
          to_vector(weights),
          read_blurs(kernel),
          sd,
          free_sd};
}

models::Restricted make_restricted(const std::shared_ptr<models::Model>& model, const Array& values,
                                   const IndexArray& free) {
  require(model != nullptr, "model is None");
  return {model, to_vector(values), to_indices(free)};
}

template <class Derived, class Base>
using Class = py::class_<Derived, Base, std::shared_ptr<Derived>>;

}  // namespace

void bind_models(py::module_& module) {
  Class<NodeModel, models::Model>(module, "NodeModel")
      .def(py::init(&make_node_model))
      .def("nodes", nodes);
  Class<models::Restricted, models::Model>(module, "Restricted").def(py::init(&make_restricted));
  Class<CallbackModel, models::Model>(module, "CallbackModel")
      .def(py::init<py::function, Index, Index, Index, int>());
  Class<fit::LawObjective, fit::Objective>(module, "LawObjective")
      .def(py::init(&make_law_objective));
  module.def("line_probabilities", line_probabilities, py::arg("nodes"), py::arg("readings"),
             py::arg("noise"));
  Class<fit::RegressionObjective, fit::Objective>(module, "RegressionObjective")
      .def(py::init(&make_regression));
  Class<fit::GaussianRegressionObjective, fit::Objective>(module, "GaussianRegressionObjective")
      .def(py::init(&make_gaussian));
  Class<fit::LogisticObjective, fit::Objective>(module, "LogisticObjective")
      .def(py::init(&make_logistic));
}

}  // namespace mmdkit::bindings
