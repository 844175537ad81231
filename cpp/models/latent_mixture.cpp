#include "models/latent_mixture.hpp"

#include <algorithm>
#include <stdexcept>
#include <utility>

#include "simd/variate_ops.hpp"

namespace mmdkit::models {

using Eigen::MatrixXd;

LatentMixture::LatentMixture(Index dim, Index n_components, bool response, RowMatrix covariates)
    : dim_(dim),
      mixed_(response ? dim - 1 : dim),
      n_components_(n_components),
      covariates_(std::move(covariates)) {
  if (dim < 1 || dim > 1000 || n_components < 1 || n_components > 1000) {
    throw std::invalid_argument("a mixture needs 1 to 1,000 columns and components");
  }
}

void LatentMixture::pull_back(const double* theta, const Components& at,
                              Eigen::Ref<MatrixXd> features, Eigen::Ref<MatrixXd> out) const {
  out.setZero();
  out.rightCols(shift_size()) = features.rightCols(shift_size());
  for (Index k = 0; k < n_components_; ++k) {
    const Index begin = k * component_size();
    const auto d_mean = [&](Index i) { return features.col(begin + 1 + i); };
    const auto d_factor = [&](Index i, Index j) {
      return features.col(begin + 1 + dim_ + lower(i, j));
    };
    for (Index l = 1; l < n_components_; ++l) {
      out.col(l - 1) += ((l == k ? 1 : 0) - at.weights[l]) * features.col(begin);
    }
    if (mixed_ < dim_) {
      const Index line = layout().line_begin();
      out.col(line) += d_mean(mixed_);
      out.col(line + 1 + mixed_) += d_factor(mixed_, mixed_);
      for (Index i = 0; i < mixed_; ++i) {
        const double slope = theta[line + 1 + i];
        out.col(line + 1 + i) += at.means(k, i) * d_mean(mixed_);
        d_mean(i) += slope * d_mean(mixed_);
        for (Index j = 0; j <= i; ++j) {
          out.col(line + 1 + i) += at.factors[k](i, j) * d_factor(mixed_, j);
          d_factor(i, j) += slope * d_factor(mixed_, j);
        }
      }
    }
    const Index shape = layout().component_begin(k) + mixed_;
    for (Index i = 0; i < mixed_; ++i) {
      out.col(layout().component_begin(k) + i) = d_mean(i);
      out.col(shape + lower(i, i)) += d_factor(i, i);
      for (Index j = 0; j < i; ++j) {
        out.col(shape + lower(i, j)) = theta[shape + lower(j, j)] * d_factor(i, j);
        out.col(shape + lower(j, j)) += theta[shape + lower(i, j)] * d_factor(i, j);
      }
    }
  }
}

MatrixXd LatentMixture::lane_covariates(const Batch& batch) const {
  MatrixXd gathered(batch.count, covariates_.cols());
  for (Index i = 0; shift_size() > 0 && i < batch.count; ++i) {
    gathered.row(i) = covariates_.row(batch.rows[i]);
  }
  return gathered;
}

// A run of draws is μₖ ± Fₖ z for every component, with one z and the components' weights. Its
// draws differ by θ alone, so most simulation noise cancels in the directions that the data
// determine poorly, such as a small variance or the split between overlapping components.
void LatentMixture::draw(const double* theta, Batch& batch) const {
  const simd::Table& ops = simd::active();
  const Components c = components(theta);
  const MatrixXd covariates = lane_covariates(batch);
  const Index count = batch.count;
  batch.state.resize(batch.copies / strata() * dim_ * count);
  ops.variates->normal(batch.key, batch.state.data(), std::ssize(batch.state));
  for (Index copy = 0; copy < batch.copies; ++copy) {
    const Index k = copy / 2 % n_components_;
    const double sign = copy % 2 == 0 ? 1 : -1;
    const double* z = &batch.state[copy / strata() * dim_ * count];
    batch.weights[copy] *= n_components_ * c.weights[k];
    for (Index i = 0; i < dim_; ++i) {
      double* value = &batch.values[(i * batch.copies + copy) * count];
      std::fill_n(value, count, c.means(k, i));
      for (Index j = 0; j <= i; ++j) {
        ops.fit->add_scaled(sign * c.factors[k](i, j), z + j * count, count, value);
      }
      for (Index j = 0; j < covariates.cols(); ++j) {
        ops.fit->add_scaled(c.shift(i, j), &covariates(0, j), count, value);
      }
    }
  }
}

void LatentMixture::backward(const double* theta, const Batch& batch, const double* pull,
                             const double* share, double* out) const {
  const simd::FitOps& ops = *simd::active().fit;
  const MatrixXd covariates = lane_covariates(batch);
  const Index count = batch.count;
  const Index shift = n_components_ * component_size();
  MatrixXd features = MatrixXd::Zero(count, n_features());
  for (Index copy = 0; copy < batch.copies; ++copy) {
    const Index begin = copy / 2 % n_components_ * component_size();
    const double sign = copy % 2 == 0 ? 1 : -1;
    const double* z = &batch.state[copy / strata() * dim_ * count];
    ops.add_scaled(1, share + copy * count, count, &features(0, begin));
    for (Index i = 0; i < dim_; ++i) {
      const double* d_value = pull + (i * batch.copies + copy) * count;
      ops.add_scaled(1, d_value, count, &features(0, begin + 1 + i));
      for (Index j = 0; j <= i; ++j) {
        ops.add_product(sign, d_value, z + j * count, count,
                        &features(0, begin + 1 + dim_ + lower(i, j)));
      }
      for (Index j = 0; j < covariates.cols(); ++j) {
        ops.add_product(1, d_value, &covariates(0, j), count,
                        &features(0, shift + i * covariates.cols() + j));
      }
    }
  }
  pull_back(theta, components(theta), features, Eigen::Map<MatrixXd>(out, count, n_params()));
}

}  // namespace mmdkit::models
