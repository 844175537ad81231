#include "likelihood/terms.hpp"

#include <algorithm>
#include <array>
#include <cmath>

#include "parallel/blocks.hpp"

namespace mmdkit::likelihood {

using Eigen::MatrixXd;
using Eigen::VectorXd;

constexpr double kLogRoot2Pi = 0.9189385332046727;

Terms::Terms(const Rows& rows, const Estimate& at, const VectorXd& floor, bool per_row)
    : rows_(rows),
      at_(at),
      components_(rows.projection()(at.layout.components(at.theta.data()))),
      n_components_(at.layout.n_components),
      has_sites_(rows.n_site_columns() > 0),
      noisy_(per_row || has_sites_ ? rows.dim() : rows.noisy()),
      numbers_(rows.n_nodes() * n_components_, rows.dim() + triangle(rows.dim())) {
  terms_.reserve(numbers_.rows());
  VectorXd mean;
  MatrixXd covariance;
  for (Index node = 0; node < rows.n_nodes(); ++node) {
    for (Index k = 0; k < n_components_; ++k) {
      mean = components_.means.row(k);
      covariance = components_.factors[k].lazyProduct(components_.factors[k].transpose());
      rows.add_shared_noise(node, mean, covariance);
      add_term(rows.node_weight(node) * components_.weights[k], mean, covariance, floor);
    }
  }
}

// Eliminates the exact columns. No pivot falls below its column's floor, whatever the rounding.
void Terms::add_term(double weight, const VectorXd& mean, MatrixXd& covariance,
                     const VectorXd& floor) {
  const Index d = noisy_;
  const Index dim = rows_.dim();
  double* numbers = &numbers_(std::ssize(terms_), 0);
  double* given = std::copy_n(mean.data(), dim, numbers);
  double* root = given + triangle(d);
  double* gain = root + triangle(dim - d);
  double log_height = std::log(weight) - dim * kLogRoot2Pi;
  for (Index j = d; j < dim; ++j) {
    const double inverse = 1 / std::sqrt(std::max(covariance(j, j), 0.0) + floor[j]);
    log_height += std::log(inverse);
    covariance.col(j) *= inverse;
    for (Index i = 0; i < dim; ++i) {
      if (i < d || i > j) covariance.col(i) -= covariance(i, j) * covariance.col(j);
    }
    root[lower(j - d, j - d)] = inverse;
    for (Index i = j + 1; i < dim; ++i) root[lower(i - d, j - d)] = covariance(i, j);
    std::copy_n(&covariance(0, j), d, gain + (j - d) * d);
  }
  for (Index i = 0; i < d; ++i) {
    for (Index j = 0; j < i; ++j) given[lower(i, j)] = covariance(i, j);
    given[lower(i, i)] = std::max(covariance(i, i), 0.0) + floor[i];
  }
  terms_.push_back({log_height, numbers, given, root, gain});
}

MatrixXd Terms::precision(Index term, const double* noisy, double count) const {
  const Index d = noisy_;
  const Index dim = rows_.dim();
  MatrixXd parts = count * MatrixXd::Identity(dim, dim);
  for (Index i = 0; i < d; ++i) {
    for (Index j = 0; j < d; ++j) parts(i, j) = noisy[lower(i, j)];
  }
  if (d == dim) return parts;
  // The map from a row's gap to its residual and its v.
  const simd::GaussianTerm& t = terms_[term];
  MatrixXd map = MatrixXd::Identity(dim, dim);
  for (Index j = 0; j < dim - d; ++j) {
    for (Index l = 0; l < j; ++l) map.row(d + j) -= t.root[lower(j, l)] * map.row(d + l);
    map.row(d + j) *= t.root[lower(j, j)];
    for (Index i = 0; i < d; ++i) map.row(i) -= t.gain[j * d + i] * map.row(d + j);
  }
  return map.transpose() * parts * map;
}

simd::TermBlock Terms::under(Index node, Block& block) const {
  if (block.node != node) {
    block.node = node;
    block.values = block.shifted;
    block.noise.setZero();
    rows_.apply_noise(node, block.index, block.values.data(), block.noise.data());
  }
  return {noisy_, rows_.dim() - noisy_, block.count, block.values.data(), block.noise.data()};
}

void Terms::evaluate_sites(Index term, Block& block, double* exponent, double* norm,
                           double* bends) const {
  const Index node = term / n_components_;
  simd::GaussianTerm own = terms_[term];
  own.log_height += rows_.dim() * kLogRoot2Pi + rows_.site_log_height();
  simd::active().sites->evaluate(rows_.sites(node, block.index, under(node, block)), own, exponent,
                                 norm, slopes(term, block), bends);
}

void Terms::bends(Index term, Block& block, MatrixXd& out) const {
  std::array<double, kBumpRows> unused{};
  out.setZero(kBumpRows, rows_.n_site_columns() * simd::site_bends_size(rows_.dim()));
  evaluate_sites(term, block, unused.data(), unused.data(), out.data());
}

void Terms::add_sums(Block& block, double* sums, double* pulls) const {
  const Index size = simd::term_sums_size(rows_.dim(), noisy_);
  const double* weights = rows_.weights(block.index);
  for (Index node = rows_.n_nodes() - 1; node >= 0; --node) {
    const Index first = node * n_components_;
    if (!rows_.has_sites(block.index)) {
      simd::active().fit->add_term_sums(under(node, block), &terms_[first], n_components_,
                                        &block.shares(0, first), weights, sums + first * size,
                                        pulls);
      continue;
    }
    for (Index term = first; term < first + n_components_; ++term) {
      simd::active().sites->add_sums(rows_.dim(), block.count, slopes(term, block),
                                     &block.shares(0, term), weights, sums + term * size, pulls);
    }
  }
}

void Terms::weigh(Block& block) const {
  const simd::FitOps& ops = *simd::active().fit;
  const Index b = block.index;
  block.size = std::min(kBumpRows, rows_.size() - b * kBumpRows);
  block.count = padded(block.size);
  block.node = -1;
  std::copy_n(rows_.values(b), block.shifted.size(), block.shifted.data());
  for (Index i = 0; i < rows_.dim(); ++i) {
    for (Index j = 0; j < rows_.n_covariates(); ++j) {
      ops.add_scaled(-components_.shift(i, j), rows_.covariates(b) + j * kBumpRows, kBumpRows,
                     &block.shifted(0, i));
    }
  }
  for (Index node = 0; node < rows_.n_nodes(); ++node) {
    const Index first = node * n_components_;
    if (!rows_.has_sites(b)) {
      ops.term_exponents(under(node, block), &terms_[first], n_components_, &block.shares(0, first),
                         &block.norms(0, first));
      continue;
    }
    for (Index term = first; term < first + n_components_; ++term) {
      evaluate_sites(term, block, &block.shares(0, term), &block.norms(0, term), nullptr);
    }
  }
  const Index last = at_.log_odds.size() - 1;
  const Index* cells = rows_.cells(b);
  const double* log_background = rows_.log_background(b);
  for (Index i = 0; i < block.size; ++i) {
    block.outlier[i] = log_background[i] + at_.log_odds[std::min(cells[i], last)];
  }
  block.outlier.tail(kBumpRows - block.size).setZero();
  ops.normalise_terms(block.shares.data(), block.norms.data(), block.shares.cols(), block.count,
                      block.outlier.data(), block.log_density.data());
  block.shares.bottomRows(kBumpRows - block.size).setZero();
}

std::vector<double> Terms::walk(Index width, double effort,
                                const std::function<void(Block&, double*)>& visit) const {
  const Index dim = rows_.dim();
  const Index n_terms = std::ssize(terms_);
  const double block_cost = (1 + effort + 2.0 * has_sites_) * kBumpRows *
                            (2 + dim * rows_.n_covariates() / 4.0 +
                             n_terms * (1 + 0.1 * dim * dim + 0.03 * noisy_ * noisy_ * noisy_));
  // A run is long enough to hide the cost of its set-up and of its partial sums.
  const Index n_blocks = rows_.n_blocks();
  const double least = std::max(15e3, 20.0 * width);
  const Index run =
      std::max<Index>(std::ceil(least / block_cost), std::min<Index>(n_blocks / 32, 32));
  const auto walk_run = [&](Index index, int, double* partial) {
    thread_local Block block;
    block.shares.resize(kBumpRows, n_terms);
    block.norms.resize(kBumpRows, n_terms);
    block.outlier.resize(kBumpRows);
    block.log_density.resize(kBumpRows);
    block.shifted.resize(kBumpRows, dim);
    block.noise.resize(kBumpRows, triangle(noisy_));
    if (has_sites_) block.slopes.resize(kBumpRows, n_terms * simd::site_slopes_size(dim));
    for (block.index = index * run; block.index < std::min((index + 1) * run, n_blocks);
         ++block.index) {
      weigh(block);
      visit(block, partial);
    }
  };
  // A search makes thousands of short passes. Each waits for its slowest thread, which on a busy
  // machine costs far more than it saves, so they are held to a higher bar for threading.
  return parallel::sum_blocks(ceil_div(n_blocks, run), width, block_cost * n_blocks / 4, walk_run);
}

void Terms::visit_scores(Block& block, const ScoreVisit& visit) const {
  thread_local MatrixXd scores;
  thread_local MatrixXd precisions;
  scores.resize(kBumpRows, score_size());
  precisions.resize(kBumpRows, triangle(rows_.dim()));
  for (Index term = 0; term < block.shares.cols(); ++term) {
    if (block.shares.col(term).sum() == 0) continue;
    const double* shares = &block.shares(0, term);
    if (rows_.has_sites(block.index)) {
      simd::active().sites->scores(rows_.dim(), block.count, slopes(term, block), shares,
                                   scores.data(), precisions.data());
    } else {
      simd::active().fit->term_scores(under(term / n_components_, block), terms_[term], shares,
                                      scores.data(), precisions.data());
    }
    visit(term, shares, scores, precisions);
  }
}

}  // namespace mmdkit::likelihood
