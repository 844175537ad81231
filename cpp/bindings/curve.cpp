// The likelihood of a curve through noisy covariates.
#include <algorithm>
#include <functional>
#include <tuple>

#include "bindings/common.hpp"
#include "curve/quadrature.hpp"

namespace mmdkit::bindings {
namespace {

using curve::Quadrature;
// In the order of curve::Rule and of curve::Parameters.
using RuleParts = std::tuple<double, Array, Array, Array>;
using ParameterParts = std::tuple<Array, Array, Array, Array, double, Array, Array>;

Quadrature make_quadrature(const IndexArray& first, const IndexArray& kinds, const Array& x,
                           const Array& noise, const Array& gains, const Array& log_weights,
                           const Array& y, const Array& y_variances, Index n_components,
                           const std::vector<RuleParts>& rule_parts, const IndexArray& row_rules,
                           const Array& turns) {
  require(x.ndim() == 2 && y.ndim() == 2 && y.size() > 0 && x.shape(1) <= curve::kMostNoisy,
          "x and y must have a row for each reading");
  const Index m = x.shape(1);
  const Index n = kinds.size();
  require(y.shape(0) == x.shape(0) && noise.size() == x.size() * m && gains.size() == x.size() &&
              log_weights.size() == y.size() && y_variances.size() == y.size(),
          "the readings' parts do not match");
  require(first.size() == n + 1 && row_rules.size() == n && turns.size() == n * m * m &&
              n_components > 0 && n_components <= 1000,
          "expected one entry a row, and some components");
  curve::Readings readings{m,
                           y.shape(1),
                           to_indices(first),
                           to_indices(kinds),
                           to_vector(x),
                           to_vector(noise),
                           to_vector(gains),
                           to_vector(log_weights),
                           to_vector(y),
                           to_vector(y_variances)};
  require(
      readings.first[0] == 0 && readings.first[n] == x.shape(0) &&
          std::ranges::adjacent_find(readings.first, std::greater_equal{}) == readings.first.end(),
      "every row needs a reading");
  std::vector<curve::Rule> rules;
  for (const auto& [step, along, across, middles] : rule_parts) {
    require(along.size() > 0 && across.size() > 0 && middles.size() == across.size() * m,
            "a rule's parts do not match");
    rules.push_back({step, to_vector(along), to_vector(across), to_vector(middles)});
  }
  std::vector<Index> chosen = to_indices(row_rules);
  for (const Index rule : chosen) require(rule >= 0 && rule < std::ssize(rules), "no such rule");
  return {std::move(readings), n_components, std::move(rules), std::move(chosen), to_vector(turns)};
}

curve::Parameters view(const Quadrature& rows, const ParameterParts& parts) {
  const auto& [log_weights, means, covariances, shifts, scatter, levels, tilt] = parts;
  const Index m = rows.n_noisy();
  require(log_weights.size() == rows.n_components() && means.size() == log_weights.size() * m &&
              covariances.size() == means.size() * m && shifts.size() == rows.n_rows() * m &&
              levels.size() == rows.n_rows() && tilt.size() == m,
          "the parameters do not match the rows");
  return {log_weights.data(), means.data(), covariances.data(), shifts.data(), scatter,
          levels.data(),      tilt.data()};
}

// Makes an array, and fills it without the GIL.
Array filled(Index rows, Index columns, const std::function<void(double*)>& fill) {
  Array out({rows, columns});
  double* data = out.mutable_data();
  {
    const py::gil_scoped_release release;
    fill(data);
  }
  return out;
}

Array place(const Quadrature& rows, const ParameterParts& parts) {
  const curve::Parameters at = view(rows, parts);
  return filled(rows.n_noisy(), rows.first_points().back(),
                [&](double* out) { rows.place(at, out); });
}

Array scores(const Quadrature& rows, const ParameterParts& parts, const Array& values,
             const Array& slopes) {
  const curve::Parameters at = view(rows, parts);
  require(values.size() == rows.first_points().back() && slopes.ndim() == 2 &&
              slopes.shape(1) == values.size() && slopes.shape(0) >= rows.n_noisy(),
          "expected a value and slopes for each point");
  const Index n_params = slopes.shape(0) - rows.n_noisy();
  return filled(rows.n_rows(), rows.score_size(n_params),
                [&](double* out) { rows.scores(at, values.data(), slopes.data(), n_params, out); });
}

Array describe(const Quadrature& rows, const ParameterParts& parts, const Array& values) {
  const curve::Parameters at = view(rows, parts);
  require(values.size() == rows.first_points().back(), "expected a value for each point");
  return filled(rows.n_rows(), rows.description_size(),
                [&](double* out) { rows.describe(at, values.data(), out); });
}

}  // namespace

void bind_curve(py::module_& module) {
  using py::arg;
  module.attr("MOST_NOISY") = curve::kMostNoisy;
  py::class_<Quadrature>(module, "Quadrature")
      .def(py::init(&make_quadrature), arg("first"), arg("kinds"), arg("x"), arg("noise"),
           arg("gains"), arg("log_weights"), arg("y"), arg("y_variances"), arg("n_components"),
           arg("rules"), arg("row_rules"), arg("turns"))
      .def("place", place, arg("at"))
      .def("scores", scores, arg("at"), arg("values"), arg("slopes"))
      .def("describe", describe, arg("at"), arg("values"));
}

}  // namespace mmdkit::bindings
