// The likelihood of a latent mixture, its ascent and the search for its components.
#include <cmath>
#include <optional>
#include <tuple>

#include "bindings/matrices.hpp"
#include "likelihood/search.hpp"
#include "likelihood/selected.hpp"

namespace mmdkit::bindings {
namespace {

using Eigen::VectorXd;
using likelihood::Estimate;
using likelihood::Field;
using likelihood::Likelihood;
using likelihood::SelectedLikelihood;

VectorXd to_eigen(const Array& array) {
  return Eigen::Map<const VectorXd>(array.data(), array.size());
}

Array from_eigen(const VectorXd& vector) { return Array(vector.size(), vector.data()); }

// Each cell's numbers, each column's law, and the map to the columns; see simd/site_ops.hpp.
using Sites = std::tuple<Array, Array, Array>;

likelihood::SiteColumns site_columns(const Sites& sites, Index n, Index noisy, Index dim) {
  const auto& [cells, laws, map] = sites;
  require(cells.size() == n * noisy * simd::kCellNumbers &&
              laws.size() == noisy * simd::kLawNumbers && map.size() == noisy * noisy,
          "sites do not match the rows");
  likelihood::SiteColumns columns{to_vector(laws), {}, 0};
  for (Index i = 0; i < dim; ++i) {
    for (Index j = 0; j <= i; ++j)
      columns.to_columns.push_back(i < noisy ? map.data()[i * noisy + j] : 1.0 * (i == j));
    columns.log_height += std::log(std::abs(columns.to_columns.back()));
  }
  return columns;
}

Likelihood make_likelihood(const Array& values, const Array& covariates, const Array& weights,
                           const Array& noise, const std::optional<Array>& roots,
                           const fit::NoiseNodes& nodes, const Array& map, const Array& floor,
                           const IndexArray& cells, const Array& log_background,
                           const std::optional<Array>& scatter, const std::optional<Sites>& sites,
                           const std::optional<Array>& projection) {
  require(values.ndim() == 2 && values.size() > 0 && covariates.ndim() == 2 && noise.ndim() > 1,
          "values, covariates and noise must have a row axis");
  const Index n = values.shape(0);
  const Index noisy = noise.shape(1);
  require(covariates.shape(0) == n && weights.size() == n && cells.size() == n &&
              log_background.size() == n && floor.size() == values.shape(1),
          "expected one entry a row, and one floor a column");
  const auto errors = [&](const Array& array) {
    require(array.size() > 0 && array.ndim() > 1 && array.shape(0) == noise.shape(0) &&
                (array.shape(0) == n || array.shape(0) == 1),
            "error bars do not match the rows");
    const Index width = array.size() / array.shape(0);
    require(width == noisy || width == noisy * noisy, "error bars do not match the columns");
    return Field{array.data(), width, array.shape(0) == 1};
  };
  const likelihood::RowFields fields{
      n,
      noisy,
      weights.data(),
      {values.data(), values.shape(1)},
      {covariates.data(), covariates.shape(1)},
      errors(noise),
      roots ? errors(*roots) : Field{},
      cells.data(),
      log_background.data(),
      scatter ? Field{scatter->data(), 1} : Field{},
      sites ? Field{std::get<0>(*sites).data(), noisy * simd::kCellNumbers} : Field{}};
  require(!scatter || scatter->size() == n, "expected one scatter a row");
  auto columns =
      sites ? site_columns(*sites, n, noisy, values.shape(1)) : likelihood::SiteColumns{};
  const models::RowMatrix to_values = to_matrix(map);
  const VectorXd least = to_eigen(floor);
  likelihood::Projection shown{projection ? to_matrix(*projection) : models::RowMatrix()};
  require(shown.whole() || (shown.matrix.rows() == values.shape(1) && !scatter),
          "the projection does not match the rows");
  const py::gil_scoped_release release;
  return {likelihood::Rows(fields, nodes, to_values, std::move(columns), std::move(shown)), least};
}

Estimate make_estimate(Index n_components, Index mixed, Index dim, Index n_covariates,
                       const Array& theta, const Array& log_odds,
                       const std::optional<Array>& tilt) {
  require(n_components > 0 && n_components <= 1000 && mixed >= 0 && mixed <= dim && dim <= 1000 &&
              n_covariates >= 0 && n_covariates <= 100000,
          "no such mixture");
  const models::MixtureLayout layout{n_components, mixed, dim, n_covariates};
  require(theta.size() == layout.size() && log_odds.size() > 0, "theta has the wrong length");
  return {layout, to_eigen(theta), to_eigen(log_odds), tilt ? to_eigen(*tilt) : VectorXd()};
}

Index law_dim(const likelihood::Rows& rows) {
  return rows.projection().whole() ? rows.dim() : rows.projection().matrix.cols();
}

void check(const auto& likelihood, const Estimate& at) {
  require(at.layout.dim == law_dim(likelihood.rows()) &&
              at.layout.n_covariates == likelihood.rows().n_covariates() &&
              at.tilt.size() == likelihood.n_tilts(),
          "the mixture does not match the rows");
}

py::tuple components(const Estimate& at) {
  const models::Components joint = at.layout.components(at.theta.data());
  const Index count = at.layout.n_components;
  const Index dim = at.layout.dim;
  Array factors({count, dim, dim});
  for (Index k = 0; k < count; ++k) {
    Eigen::Map<models::RowMatrix>(factors.mutable_data(k), dim, dim) = joint.factors[k];
  }
  return py::make_tuple(Array({count, dim}, joint.means.data()), factors);
}

template <class Surface>
py::tuple evaluate(const Surface& likelihood, const Estimate& at) {
  check(likelihood, at);
  const auto sums = without_gil([&] { return likelihood.sums(at); });
  VectorXd gradient(at.theta.size() + sums.tilt.size());
  gradient << likelihood::gradient(at, sums), sums.tilt;
  return py::make_tuple(sums.log_likelihood, from_eigen(gradient), sums.cells.sum());
}

py::tuple curvature(const Likelihood& likelihood, const Estimate& at) {
  check(likelihood, at);
  const auto found = without_gil([&] { return likelihood.curvature(at); });
  const Index p = at.theta.size();
  return py::make_tuple(Array({p, p}, found.concave().data()), Array({p, p}, found.scores.data()));
}

Array row_scores(const Likelihood& likelihood, const Estimate& at) {
  check(likelihood, at);
  Array scores({likelihood.rows().size(), Index{at.theta.size()}});
  Eigen::Map<models::RowMatrix> out(scores.mutable_data(), scores.shape(0), scores.shape(1));
  without_gil([&] {
    likelihood.visit_row_scores(
        at, [&](Index first, const auto& block) { out.middleRows(first, block.rows()) = block; });
  });
  return scores;
}

py::tuple posterior(const Likelihood& likelihood, const Estimate& at, bool with_memberships) {
  check(likelihood, at);
  const Index n = likelihood.rows().size();
  Array log_density(n);
  Array outlier(n);
  Array memberships({with_memberships ? n : 0, at.layout.n_components});
  double* densities_out = log_density.mutable_data();
  double* outliers_out = outlier.mutable_data();
  double* memberships_out = with_memberships ? memberships.mutable_data() : nullptr;
  without_gil([&] { likelihood.posterior(at, densities_out, outliers_out, memberships_out); });
  return py::make_tuple(log_density, outlier, memberships);
}

py::tuple moments(const Likelihood& likelihood, const Estimate& at, const Array& map) {
  check(likelihood, at);
  const models::RowMatrix matrix = to_matrix(map);
  require(matrix.cols() == likelihood.rows().dim(), "the map does not match the rows");
  Array means({likelihood.rows().size(), Index{matrix.rows()}});
  Array variances({likelihood.rows().size(), Index{matrix.rows()}});
  double* means_out = means.mutable_data();
  double* variances_out = variances.mutable_data();
  without_gil([&] { likelihood.moments(at, matrix, means_out, variances_out); });
  return py::make_tuple(means, variances);
}

template <class Surface>
likelihood::Summit climb(const Surface& likelihood, const Estimate& start, double most_outliers,
                         double row_weight, Index max_steps, double tolerance,
                         const IndexArray& fixed, const std::optional<py::function>& callback) {
  check(likelihood, start);
  likelihood::Ascent how{most_outliers, row_weight, 0, max_steps, tolerance, to_indices(fixed), {}};
  for (const Index j : how.fixed) require(j >= 0 && j < start.theta.size(), "no such parameter");
  if (callback) {
    how.callback = [&](const VectorXd& theta, double value, double outliers) {
      const py::gil_scoped_acquire gil;
      return (*callback)(from_eigen(theta), value, outliers).cast<bool>();
    };
  }
  return without_gil([&] { return likelihood::climb(likelihood, start, how); });
}

py::tuple search(const Likelihood& likelihood, const Estimate& start, Index n_components,
                 Index most_components, double most_outliers, double row_weight, const Array& noise,
                 const py::function& progress) {
  check(likelihood, start);
  require(likelihood.rows().projection().whole() && noise.size() == start.layout.mixed &&
              n_components >= 0 && n_components <= 1000,
          "the search does not match the mixture");
  const likelihood::Search how{
      n_components, most_components, most_outliers, row_weight, to_eigen(noise), [&](Index size) {
        const py::gil_scoped_acquire gil;
        progress(size);
      }};
  const auto found = without_gil([&] { return likelihood::search(likelihood, start, how); });
  return py::make_tuple(found.summit, found.clear);
}

// The rows, and for each its observation, its offset, its scatter and the features that tilt it.
using GroupFields = std::tuple<const Likelihood&, IndexArray, Array, Array, Array>;

SelectedLikelihood make_selected(const Estimate& pilot, const GroupFields& own,
                                 const GroupFields& contrasts, const Array& weights,
                                 const IndexArray& cells, const Array& log_background,
                                 const Array& own_offsets, const Array& drawn, double penalty) {
  const auto groups = [&](const GroupFields& fields) {
    const auto& [rows, parents, offsets, scatter, features] = fields;
    require(pilot.layout.dim == law_dim(rows.rows()) &&
                pilot.layout.n_covariates == rows.rows().n_covariates() && features.ndim() == 2 &&
                features.shape(1) == pilot.tilt.size(),
            "the mixture does not match the rows");
    return likelihood::Groups(pilot, rows, to_indices(parents), to_eigen(offsets),
                              to_eigen(scatter), to_matrix(features));
  };
  return {groups(own),
          groups(contrasts),
          {to_eigen(weights), to_indices(cells), to_eigen(log_background), to_eigen(own_offsets),
           to_eigen(drawn), penalty}};
}

py::tuple information(const SelectedLikelihood& likelihood, const Estimate& at) {
  check(likelihood, at);
  const auto found = without_gil([&] { return likelihood.information(at); });
  const auto array = [](const auto& matrix) {
    return Array({matrix.rows(), matrix.cols()}, matrix.data());
  };
  return py::make_tuple(array(found.information), array(found.scores), array(found.seen_scores));
}

Array outliers(const SelectedLikelihood& likelihood, const Estimate& at) {
  check(likelihood, at);
  return from_eigen(without_gil([&] { return likelihood.outliers(at); }));
}

}  // namespace

void bind_likelihood(py::module_& module) {
  using likelihood::Summit;
  using py::arg;
  py::class_<Estimate>(module, "MixtureEstimate")
      .def(py::init(&make_estimate), arg("n_components"), arg("mixed"), arg("dim"),
           arg("n_covariates"), arg("theta"), arg("log_odds"), arg("tilt") = py::none())
      .def("components", components)
      .def_property_readonly("n_components",
                             [](const Estimate& at) { return at.layout.n_components; })
      .def_property_readonly("theta", [](const Estimate& at) { return from_eigen(at.theta); })
      .def_property_readonly("tilt", [](const Estimate& at) { return from_eigen(at.tilt); })
      .def_property_readonly("log_odds",
                             [](const Estimate& at) { return from_eigen(at.log_odds); });
  py::class_<Summit>(module, "Summit")
      .def_readonly("at", &Summit::at)
      .def_readonly("log_likelihood", &Summit::log_likelihood)
      .def_readonly("outliers", &Summit::outliers)
      .def_readonly("converged", &Summit::converged);
  py::class_<Likelihood>(module, "MixtureLikelihood")
      .def(py::init(&make_likelihood), arg("values"), arg("covariates"), arg("weights"),
           arg("noise"), arg("roots"), arg("nodes"), arg("map"), arg("floor"), arg("cells"),
           arg("log_background"), arg("scatter") = py::none(), arg("sites") = py::none(),
           arg("projection") = py::none())
      .def("row_scores", row_scores, arg("at"))
      .def("evaluate", evaluate<Likelihood>, arg("at"))
      .def("curvature", curvature, arg("at"))
      .def("posterior", posterior, arg("at"), arg("with_memberships"))
      .def("moments", moments, arg("at"), arg("map"))
      .def("climb", climb<Likelihood>, arg("start"), arg("most_outliers"), arg("row_weight"),
           arg("max_steps"), arg("tolerance"), arg("fixed"), arg("callback"))
      .def("search", search, arg("start"), arg("n_components"), arg("most_components"),
           arg("most_outliers"), arg("row_weight"), arg("noise"), arg("progress"));
  py::class_<SelectedLikelihood>(module, "SelectedLikelihood")
      .def(py::init(&make_selected), arg("pilot"), arg("own"), arg("contrasts"), arg("weights"),
           arg("cells"), arg("log_background"), arg("own_offsets"), arg("drawn"), arg("penalty"))
      .def("evaluate", evaluate<SelectedLikelihood>, arg("at"))
      .def("information", information, arg("at"))
      .def("outliers", outliers, arg("at"))
      .def("climb", climb<SelectedLikelihood>, arg("start"), arg("most_outliers"),
           arg("row_weight"), arg("max_steps"), arg("tolerance"), arg("fixed"), arg("callback"));
}

}  // namespace mmdkit::bindings
