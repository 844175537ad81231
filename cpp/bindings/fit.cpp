// Objectives in general, the simulated objective and SGD.
#include <optional>

#include "bindings/matrices.hpp"
#include "fit/sgd.hpp"
#include "fit/simulated_objective.hpp"

namespace mmdkit::bindings {
namespace {

using Eigen::MatrixXd;
using Eigen::VectorXd;
using fit::Objective;
using fit::StochasticObjective;

std::vector<double> parameters(const Objective& objective, const Array& theta) {
  require(theta.size() == objective.n_params(), "theta has the wrong length");
  return to_vector(theta);
}

Array evaluate(const Objective& objective, const Array& theta) {
  const auto at = parameters(objective, theta);
  std::vector<double> terms;
  {
    const py::gil_scoped_release release;
    terms = objective.evaluate(at.data());
  }
  return Array({Index{2}, 1 + objective.n_params()}, terms.data());
}

Array row_terms(const Objective& objective, const Array& theta) {
  const auto at = parameters(objective, theta);
  Array terms({objective.n_rows(), Index{2}, 1 + objective.n_params()});
  double* out = terms.mutable_data();
  {
    const py::gil_scoped_release release;
    objective.row_terms(at.data(), out);
  }
  return terms;
}

fit::NoisyDraws make_noisy_draws(const std::shared_ptr<noise::Sampler>& sampler, const Array& map,
                                 const IndexArray& pool, const Array& skews) {
  require(sampler != nullptr, "sampler is None");
  return {sampler, to_vector(map), to_indices(pool), to_vector(skews)};
}

fit::SimulatedObjective make_simulated(const std::shared_ptr<models::Model>& model,
                                       const Kernel& kernel, const Array& values,
                                       const Array& weights,
                                       const std::shared_ptr<fit::NoisyDraws>& noise,
                                       std::uint64_t seed, Index total_draws, Index row_draws) {
  require(model != nullptr, "model is None");
  return {model, kernel, to_vector(values), to_vector(weights),
          noise, seed,   total_draws,       row_draws};
}

Array step(const StochasticObjective& objective, const Array& theta, double inlier_fraction,
           Index index) {
  require(index >= 0, "a step's index cannot be negative");
  const auto at = parameters(objective, theta);
  std::vector<double> terms;
  {
    const py::gil_scoped_release release;
    terms = objective.step(at.data(), inlier_fraction, index);
  }
  return to_array(terms);
}

// A member pointer would be called on None; a reference refuses it.
auto twin(const StochasticObjective& objective) { return objective.twin(); }

py::tuple sgd(const StochasticObjective& objective, const Array& theta, const Array& preconditioner,
              const Array& metric, const Array& longest_step, const IndexArray& unsigned_params,
              double inlier_fraction, bool free_inlier_fraction, double tolerance, Index first_step,
              Index max_rounds, const std::optional<py::function>& callback) {
  const Index p = objective.n_params();
  require(p > 0 && theta.size() == p && longest_step.size() == p &&
              preconditioner.size() == p * p && metric.size() == p * p && first_step >= 0 &&
              first_step < (Index{1} << 60),
          "the settings do not match the objective");
  fit::SgdSettings settings{Eigen::Map<const MatrixXd>(preconditioner.data(), p, p),
                            Eigen::Map<const MatrixXd>(metric.data(), p, p),
                            Eigen::Map<const VectorXd>(longest_step.data(), p),
                            to_indices(unsigned_params),
                            inlier_fraction,
                            free_inlier_fraction,
                            tolerance,
                            first_step,
                            max_rounds,
                            {}};
  for (const Index j : settings.unsigned_params) require(j >= 0 && j < p, "no such parameter");
  if (callback) {
    settings.callback = [&](const VectorXd& estimate, double loss, double inliers) {
      const py::gil_scoped_acquire gil;
      return (*callback)(Array(p, estimate.data()), loss, inliers).cast<bool>();
    };
  }
  const VectorXd start = Eigen::Map<const VectorXd>(theta.data(), p);
  fit::SgdResult result;
  {
    const py::gil_scoped_release release;
    result = fit::run_sgd(objective, start, settings);
  }
  return py::make_tuple(Array(p, result.theta.data()),
                        Array({p, p}, result.simulation_covariance.data()), result.inlier_fraction,
                        result.converged, result.steps, result.losses);
}

}  // namespace

void bind_fit(py::module_& module) {
  const py::class_<models::Model, std::shared_ptr<models::Model>> model(module, "Model");
  py::class_<Objective, std::shared_ptr<Objective>>(module, "Objective")
      .def("evaluate", evaluate)
      .def("row_terms", row_terms);
  py::class_<fit::NoisyDraws, std::shared_ptr<fit::NoisyDraws>>(module, "NoisyDraws")
      .def(py::init(&make_noisy_draws), py::arg("sampler"), py::arg("map"), py::arg("pool"),
           py::arg("skews"));
  py::class_<StochasticObjective, Objective, std::shared_ptr<StochasticObjective>>(
      module, "StochasticObjective")
      .def("step", step)
      .def("twin", twin)
      .def("sgd", sgd, py::arg("theta"), py::arg("preconditioner"), py::arg("metric"),
           py::arg("longest_step"), py::arg("unsigned_params"), py::arg("inlier_fraction"),
           py::arg("free_inlier_fraction"), py::arg("tolerance"), py::arg("first_step"),
           py::arg("max_rounds"), py::arg("callback"));
  py::class_<fit::SimulatedObjective, StochasticObjective,
             std::shared_ptr<fit::SimulatedObjective>>(module, "SimulatedObjective")
      .def(py::init(&make_simulated), py::arg("model"), py::arg("kernel"), py::arg("values"),
           py::arg("weights"), py::arg("noise"), py::arg("seed"), py::arg("total_draws"),
           py::arg("row_draws"));
  bind_mixture(module);
  bind_likelihood(module);
}

}  // namespace mmdkit::bindings
