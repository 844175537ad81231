#include "models/mixture_layout.hpp"

#include <algorithm>
#include <cmath>

namespace mmdkit::models {

using Eigen::MatrixXd;
using Eigen::VectorXd;

VectorXd Tangents::slopes(const VectorXd& pull, const MatrixXd& spread) const {
  return mean.transpose().lazyProduct(pull) +
         2 * left.cwiseProduct(spread * right).colwise().sum().transpose();
}

std::vector<Index> MixtureLayout::sds() const {
  std::vector<Index> found;
  for (Index k = 0; k < n_components; ++k) {
    for (Index j = 0; j < mixed; ++j) found.push_back(component_begin(k) + mixed + lower(j, j));
  }
  for (Index i = mixed, end = line_begin(); i < dim; ++i) found.push_back((end += i + 2) - 1);
  return found;
}

Components MixtureLayout::components(const double* theta) const {
  Components c{VectorXd::Zero(n_components),
               RowMatrix(n_components, dim),
               {},
               Eigen::Map<const RowMatrix>(theta + shift_begin(), dim, n_covariates)};
  std::copy_n(theta, n_components - 1, c.weights.data() + 1);
  c.weights = (c.weights.array() - c.weights.maxCoeff()).max(-600.0).exp();
  c.weights /= c.weights.sum();

  for (Index k = 0; k < n_components; ++k) {
    const double* mean = theta + component_begin(k);
    const double* shape = mean + mixed;
    MatrixXd& factor = c.factors.emplace_back(MatrixXd::Zero(dim, dim));
    for (Index i = 0; i < mixed; ++i) {
      c.means(k, i) = mean[i];
      for (Index j = 0; j <= i; ++j) {
        factor(i, j) = (j < i ? shape[lower(i, j)] : 1) * shape[lower(j, j)];
      }
    }
    const double* line = theta + line_begin();
    for (Index i = mixed; i < dim; line += i + 2, ++i) {
      c.means(k, i) = line[0];
      for (Index j = 0; j < i; ++j) {
        c.means(k, i) += line[1 + j] * c.means(k, j);
        factor.row(i) += line[1 + j] * factor.row(j);
      }
      factor(i, i) = line[1 + i];
    }
  }
  return c;
}

Tangents MixtureLayout::tangents(const double* theta, const Components& at, Index k,
                                 bool squared) const {
  const MatrixXd zero = MatrixXd::Zero(dim, own_size() + line_size());
  Tangents t{zero, zero, zero, zero};
  // Column i of `reach` is how a change in column i carries to all columns.
  MatrixXd reach = MatrixXd::Identity(dim, dim);
  const double* line = theta + line_begin();
  for (Index i = mixed; i < dim; line += i + 2, ++i) {
    for (Index j = 0; j < i; ++j) reach.row(i) += line[1 + j] * reach.row(j);
  }
  const auto set_sd = [&](Index column, double sd, const auto& direction) {
    t.factor.col(column) = t.right.col(column) = direction;
    t.left.col(column) = (squared ? 0.5 : sd) * direction;
  };

  const double* shape = theta + component_begin(k) + mixed;
  VectorXd direction(dim);
  for (Index j = 0; j < mixed; ++j) {
    const double sd = shape[lower(j, j)];
    t.mean.col(j) = direction = reach.col(j);
    for (Index i = j + 1; i < mixed; ++i) direction += shape[lower(i, j)] * reach.col(i);
    set_sd(mixed + lower(j, j), sd, direction);
    for (Index i = j + 1; i < mixed; ++i) {
      t.left.col(mixed + lower(i, j)) = t.factor.col(mixed + lower(i, j)) = sd * reach.col(i);
      t.right.col(mixed + lower(i, j)) = sd * direction;
    }
  }
  const MatrixXd& factor = at.factors[k];
  for (Index i = mixed, column = own_size(); i < dim; column += i + 2, ++i) {
    t.mean.col(column) = reach.col(i);
    for (Index j = 0; j < i; ++j) {
      t.mean.col(column + 1 + j) = at.means(k, j) * reach.col(i);
      t.left.col(column + 1 + j) = reach.col(i);
      t.right.col(column + 1 + j) = factor.lazyProduct(factor.row(j).transpose());
    }
    set_sd(column + 1 + i, factor(i, i), reach.col(i));
  }
  return t;
}

std::vector<Gaussian> MixtureLayout::parts(const double* theta) const {
  const Components c = components(theta);
  std::vector<Gaussian> found;
  for (Index k = 0; k < n_components; ++k) {
    const auto factor = c.factors[k].topLeftCorner(mixed, mixed);
    found.push_back(
        {c.weights[k], c.means.row(k).head(mixed), factor.lazyProduct(factor.transpose())});
  }
  return found;
}

VectorXd MixtureLayout::with_parts(const double* theta, const std::vector<Gaussian>& parts) const {
  const MixtureLayout next{std::ssize(parts), mixed, dim, n_covariates};
  VectorXd packed(next.size());
  std::copy(theta + line_begin(), theta + size(), packed.data() + next.line_begin());
  for (Index k = 0; k < next.n_components; ++k) {
    const Gaussian& part = parts[k];
    if (k > 0) packed[k - 1] = std::log((part.weight + 1e-200) / (parts[0].weight + 1e-200));
    packed.segment(next.component_begin(k), mixed) = part.mean;
    double* shape = packed.data() + next.component_begin(k) + mixed;
    MatrixXd rest = part.covariance;
    for (Index j = 0; j < mixed; ++j) {
      const double variance =
          std::max(rest(j, j), 1e-14 * std::abs(part.covariance(j, j)) + 1e-200);
      shape[lower(j, j)] = std::sqrt(variance);
      for (Index i = j + 1; i < mixed; ++i) {
        // Rounding in a singular matrix could make a correlation exceed one, and then grow.
        const double bound = std::sqrt(variance * std::max(rest(i, i), 0.0));
        rest(i, j) = std::clamp(rest(i, j), -bound, bound);
        shape[lower(i, j)] = rest(i, j) / variance;
        for (Index l = j + 1; l <= i; ++l) rest(i, l) -= shape[lower(i, j)] * rest(l, j);
      }
    }
  }
  return packed;
}

}  // namespace mmdkit::models
