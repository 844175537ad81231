#include "fit/bump_sums.hpp"

#include <algorithm>
#include <stdexcept>

#include "parallel/blocks.hpp"

namespace mmdkit::fit {

using Eigen::MatrixXd;
using simd::kBumpRows;

RowBlocks::RowBlocks(const double* values, const double* weights, const double* noise,
                     Index noise_rows, const double* roots, Index root_rows, Index n, Index dim)
    : n_(n), dim_(dim), width_(1 + dim + triangle(dim) + (root_rows > 0 ? dim * dim : 0)) {
  data_.resize(padded(n, kBumpRows) * width_);
  for (Index row = 0; row < n; ++row) {
    double* to = &data_[row / kBumpRows * width_ * kBumpRows + row % kBumpRows];
    Index column = 0;
    const auto put = [&](double value) { to[column++ * kBumpRows] = value; };
    put(weights[row]);
    total_weight_ += weights[row];
    for (Index i = 0; i < dim; ++i) put(values[row * dim + i]);
    const double* covariance = noise + (noise_rows > 1 ? row : 0) * dim * dim;
    shares_noise_ = shares_noise_ && std::equal(noise, noise + dim * dim, covariance);
    for (Index i = 0; i < dim; ++i) {
      for (Index j = 0; j <= i; ++j) put(covariance[i * dim + j]);
    }
    for (Index e = 0; root_rows > 0 && e < dim * dim; ++e) {
      put(roots[(root_rows > 1 ? row : 0) * dim * dim + e]);
    }
  }
}

void BumpSums::check(const models::LatentMixture& model, Slots slots, const GaussianKernel& kernel,
                     const NoiseNodes& nodes, const std::vector<double>& map,
                     const RowBlocks& rows) {
  const Index d = model.dim();
  const bool conditional = slots == Slots::components && model.shift_size() > 0;
  if (rows.dim() != d || kernel.variances.cols() != d || nodes.biases.cols() != d ||
      std::ssize(map) != triangle(d) ||
      (conditional && model.conditional_rows() != rows.n_rows()) ||
      (!rows.has_roots() && !nodes.biases.isZero(0))) {
    throw std::invalid_argument("the model, rows, kernel and noise nodes do not match");
  }
}

BumpSums::BumpSums(const models::LatentMixture& model, const double* theta, Slots slots,
                   const GaussianKernel& kernel, const NoiseNodes& nodes,
                   const std::vector<double>& map)
    : model_(model),
      theta_(theta),
      map_(map),
      components_(model.components(theta)),
      pairs_(slots == Slots::pairs),
      n_slots_(pairs_ ? triangle(model.n_components()) : model.n_components()) {
  const Index n_terms = kernel.variances.rows();
  moments_.resize(n_slots_ * n_terms, model.component_size() - 1);
  const models::Components& c = components_;
  std::vector<MatrixXd> covariances;
  covariances.reserve(c.factors.size());
  for (const MatrixXd& factor : c.factors)
    covariances.emplace_back(factor.lazyProduct(factor.transpose()));
  for (Index k = 0; k < model.n_components(); ++k) {
    if (!pairs_) add_slot(k, c.weights[k], c.means.row(k), covariances[k], kernel);
    for (Index l = 0; pairs_ && l <= k; ++l) {
      add_slot(lower(k, l), (l < k ? 2 : 1) * c.weights[k] * c.weights[l],
               c.means.row(k) - c.means.row(l), covariances[k] + covariances[l], kernel);
    }
  }
  nodes_.reserve(nodes.weights.size());
  for (Index q = 0; q < std::ssize(nodes.weights); ++q) {
    nodes_.push_back({nodes.weights[q], &nodes.scales(q, 0),
                      nodes.biases.row(q).isZero(0) ? nullptr : &nodes.biases(q, 0)});
  }
}

void BumpSums::add_slot(Index slot, double weight, const Eigen::VectorXd& mean,
                        const MatrixXd& covariance, const GaussianKernel& kernel) {
  const Index d = model_.dim();
  for (Index term = 0; term < kernel.variances.rows(); ++term) {
    double* to = &moments_(std::ssize(bumps_), 0);
    for (Index i = 0; i < d; ++i) {
      to[i] = mean[i];
      for (Index j = 0; j <= i; ++j) to[d + lower(i, j)] = covariance(i, j);
      to[d + lower(i, i)] += kernel.variances(term, i);
    }
    bumps_.push_back({slot, weight * kernel.heights[term], to, to + d});
  }
}

Index BumpSums::n_features() const {
  return n_slots_ * model_.component_size() + (pairs_ ? 0 : model_.shift_size());
}

void BumpSums::fill_shift_gradient(const MatrixXd& covariates, MatrixXd& features) const {
  const simd::FitOps& ops = *simd::active().fit;
  const Index size = model_.component_size();
  for (Index i = 0; i < model_.dim(); ++i) {
    for (Index j = 0; j < covariates.cols(); ++j) {
      for (Index slot = 0; slot < n_slots_; ++slot) {
        ops.add_product(1, &features(0, slot * size + 1 + i), &covariates(0, j), kBumpRows,
                        &features(0, n_slots_ * size + i * covariates.cols() + j));
      }
    }
  }
}

std::vector<double> BumpSums::walk(const RowBlocks& rows, const Walk& how, Index width,
                                   const std::function<void(Block&)>& visit) const {
  const simd::FitOps& ops = *simd::active().fit;
  const Index d = model_.dim();
  const Index q = pairs_ ? 0 : model_.covariates().cols();
  const Index n_bumps = std::ssize(nodes_) * std::ssize(bumps_);
  const double block_cost =
      kBumpRows * (n_bumps * (2 + 0.3 * d * d * d) + 1.0 * d * q + (how.move ? 8 * d : 1));
  const Index n_blocks = ceil_div(ceil_div(rows.n_rows(), kBumpRows) - how.first_block, how.stride);
  // Runs of blocks long enough to hide the cost of setting one up.
  const Index run =
      std::max<Index>(std::min(10e3 * ceil_div(n_blocks + 1, 256) / block_cost, 256.0), 1);

  const auto walk_run = [&](Index index, int, double* partial) {
    MatrixXd features(kBumpRows, n_features());
    MatrixXd covariates = MatrixXd::Zero(kBumpRows, q);
    MatrixXd moved(kBumpRows, d);
    for (Index visited = index * run; visited < std::min((index + 1) * run, n_blocks); ++visited) {
      const Index b = how.first_block + visited * how.stride;
      const Index first = b * kBumpRows;
      const Index size = std::min(kBumpRows, rows.n_rows() - first);
      const double* values = rows.block(b) + kBumpRows;
      const double* noise = values + d * kBumpRows;
      if (pairs_ || q > 0 || how.move) {
        if (pairs_) {
          moved.setZero();
        } else {
          std::copy_n(values, d * kBumpRows, moved.data());
        }
        if (q > 0) covariates.topRows(size) = model_.covariates().middleRows(first, size);
        for (Index e = 0; e < d * q; ++e) {
          ops.add_scaled(-components_.shift(e / q, e % q), &covariates(0, e % q), kBumpRows,
                         &moved(0, e / q));
        }
        if (how.move) how.move(first, padded(size), moved.data());
        values = moved.data();
      }
      const simd::BumpBlock block{d,
                                  padded(size),
                                  values,
                                  noise,
                                  noise + triangle(d) * kBumpRows,
                                  map_.data(),
                                  bumps_.data(),
                                  std::ssize(bumps_),
                                  nodes_.data(),
                                  std::ssize(nodes_)};
      features.setZero();
      ops.add_bumps(block, features.data());
      fill_shift_gradient(covariates, features);
      Block result{first, size, block.count, rows.block(b), features, partial};
      visit(result);
    }
  };
  return parallel::sum_blocks(ceil_div(n_blocks, run), width, block_cost * n_blocks, walk_run);
}

bool BumpSums::can_share(const RowBlocks& rows) const {
  return rows.shares_noise() && !rows.has_roots() && model_.shift_size() == 0;
}

SharedBumps BumpSums::shared(const RowBlocks& rows) const {
  return {model_.dim(), bumps_, nodes_, map_, rows.block(0) + (1 + model_.dim()) * kBumpRows};
}

Eigen::VectorXd BumpSums::mean(const RowBlocks& rows, const SharedBumps& bumps,
                               const double* moments) const {
  return to_params(bumps.features(moments, n_features())).transpose() / rows.total_weight();
}

Eigen::VectorXd BumpSums::mean(const RowBlocks& rows, const Walk& how) const {
  const Index width = n_features();
  const auto totals = walk(rows, how, width, [width](Block& block) {
    simd::active().fit->add_weighted(block.features.data(), width, block.weights, block.count,
                                     block.partial);
  });
  return to_params(Eigen::Map<const MatrixXd>(totals.data(), 1, width)).transpose() /
         rows.total_weight();
}

void BumpSums::add_row_terms(const RowBlocks& rows, const Walk& how, double factor,
                             double* out) const {
  const Index width = 1 + model_.n_params();
  Eigen::Map<RowMatrix> terms(out, rows.n_rows(), 2 * width);
  walk(rows, how, 0, [&](Block& block) {
    terms.block(block.first, pairs_ ? 0 : width, block.size, width) +=
        factor * to_params(block.features.topRows(block.size));
  });
}

MatrixXd BumpSums::to_params(const Eigen::Ref<const MatrixXd>& features) const {
  const Index d = model_.dim();
  const Index size = model_.component_size();
  MatrixXd out = MatrixXd::Zero(features.rows(), 1 + model_.n_params());
  for (Index slot = 0; slot < n_slots_; ++slot) out.col(0) += features.col(slot * size);

  MatrixXd own = MatrixXd::Zero(features.rows(), model_.n_features());
  if (!pairs_) own = features;
  for (Index k = 0; pairs_ && k < model_.n_components(); ++k) {
    for (Index l = 0; l <= k; ++l) {
      const auto pair = features.middleCols(lower(k, l) * size, size);
      own.middleCols(k * size, size) += pair;
      own.middleCols(l * size, size) += pair;
      own.middleCols(l * size + 1, d) -= 2 * pair.middleCols(1, d);  // the mean is μₖ − μₗ
    }
  }
  // From the gradient G in a covariance F Fᵀ to the gradient 2 G F in its factor.
  MatrixXd in_covariance;
  for (Index k = 0; k < model_.n_components(); ++k) {
    auto in_factor = own.middleCols(k * size + 1 + d, triangle(d));
    in_covariance = in_factor;
    in_factor.setZero();
    for (Index i = 0; i < d; ++i) {
      for (Index j = 0; j <= i; ++j) {
        for (Index m = j; m < d; ++m) {
          in_factor.col(lower(i, j)) +=
              2 * components_.factors[k](m, j) * in_covariance.col(lower(i, m));
        }
      }
    }
  }
  model_.pull_back(theta_, components_, own, out.rightCols(model_.n_params()));
  return out;
}

}  // namespace mmdkit::fit
