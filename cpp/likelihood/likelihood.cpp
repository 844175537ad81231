#include "likelihood/likelihood.hpp"

#include <algorithm>

namespace mmdkit::likelihood {

using Eigen::MatrixXd;
using Eigen::VectorXd;

Sums Likelihood::sums(const Estimate& at) const {
  const simd::FitOps& ops = *simd::active().fit;
  const Terms terms(rows_, at, floor_, false);
  const Index count = at.layout.n_components;
  const Index dim = rows_.dim();
  const Index q = rows_.n_covariates();
  const Index size = simd::term_sums_size(dim, terms.noisy());
  const Index cells = 1 + dim * q;
  const Index first_term = cells + rows_.n_cells();
  const Index width = first_term + rows_.n_nodes() * count * size;

  const auto totals = terms.walk(width, 1, [&](Terms::Block& block, double* partial) {
    const double* weights = rows_.weights(block.index);
    thread_local MatrixXd pulls;
    if (q > 0) pulls.setZero(kBumpRows, dim);
    terms.add_sums(block, partial + first_term, q > 0 ? pulls.data() : nullptr);
    for (Index i = 0; q > 0 && i < dim; ++i) {
      ops.add_weighted(rows_.covariates(block.index), q, &pulls(0, i), block.count,
                       partial + 1 + i * q);
    }
    ops.add_weighted(block.log_density.data(), 1, weights, block.count, partial);
    const Index* cell = rows_.cells(block.index);
    double central = 0;  // most rows are in cell 0, and a register is quicker than its total
    for (Index i = 0; i < block.size; ++i) {
      (cell[i] == 0 ? central : partial[cells + cell[i]]) += weights[i] * block.outlier[i];
    }
    partial[cells] += central;
  });

  const std::vector<MatrixXd> zeros(count, MatrixXd::Zero(dim, dim));
  Sums found{totals[0],
             terms.components(),
             VectorXd::Zero(count),
             MatrixXd::Zero(dim, count),
             zeros,
             zeros,
             Eigen::Map<const MatrixXd>(totals.data() + 1, q, dim),
             Eigen::Map<const VectorXd>(&totals[cells], rows_.n_cells())};
  for (Index term = 0; term < rows_.n_nodes() * count; ++term) {
    const double* own = &totals[first_term + term * size];
    const Index k = term % count;
    found.counts[k] += own[0];
    found.pulls.col(k) += Eigen::Map<const VectorXd>(own + 1, dim);
    found.precisions[k] += terms.precision(term, own + 1 + dim + triangle(dim), own[0]);
    for (Index i = 0; i < dim; ++i) {
      for (Index j = 0; j < dim; ++j) found.spreads[k](i, j) += own[1 + dim + lower(i, j)];
    }
  }
  for (Index k = 0; k < count; ++k) found.spreads[k] = (found.spreads[k] - found.precisions[k]) / 2;
  if (rows_.projection().whole()) return found;

  const MatrixXd map = rows_.projection().matrix;
  found.at = at.layout.components(at.theta.data());
  found.pulls = map.transpose() * found.pulls;
  found.shift *= map;
  for (Index k = 0; k < count; ++k) {
    for (MatrixXd* part : {&found.spreads[k], &found.precisions[k]})
      *part = map.transpose() * *part * map;
  }
  return found;
}

VectorXd Likelihood::scatter_scores(const Estimate& at) const {
  const Terms terms(rows_, at, floor_, true);
  const Index column = rows_.dim() + triangle(rows_.noisy());
  VectorXd found = VectorXd::Zero(rows_.size());
  terms.walk(0, 1, [&](Terms::Block& block, double*) {
    terms.visit_scores(block,
                       [&](Index, const double* shares, const MatrixXd& scores, const MatrixXd&) {
                         for (Index i = 0; i < block.size; ++i)
                           found[block.index * kBumpRows + i] += shares[i] * scores(i, column);
                       });
  });
  return found;
}

VectorXd gradient(const Estimate& at, const Sums& sums) {
  const MixtureLayout& layout = at.layout;
  VectorXd total = VectorXd::Zero(layout.size());
  for (Index k = 0; k < layout.n_components; ++k) {
    if (k > 0) total[k - 1] = sums.counts[k] - sums.at.weights[k] * sums.counts.sum();
    const VectorXd slopes = layout.tangents(at.theta.data(), sums.at, k, false)
                                .slopes(sums.pulls.col(k), sums.spreads[k]);
    total.segment(layout.component_begin(k), layout.own_size()) = slopes.head(layout.own_size());
    total.segment(layout.line_begin(), layout.line_size()) += slopes.tail(layout.line_size());
  }
  total.tail(sums.shift.size()) = sums.shift.reshaped();
  return total;
}

void Likelihood::posterior(const Estimate& at, double* log_density, double* outlier,
                           double* memberships) const {
  const Index count = at.layout.n_components;
  Terms(rows_, at, floor_, false).walk(0, 0, [&](Terms::Block& block, double*) {
    const Index first = block.index * kBumpRows;
    std::copy_n(block.log_density.data(), block.size, log_density + first);
    std::copy_n(block.outlier.data(), block.size, outlier + first);
    if (memberships == nullptr) return;
    Eigen::Map<RowMatrix> out(memberships + first * count, block.size, count);
    out = block.shares.topLeftCorner(block.size, count);
    for (Index node = 1; node < rows_.n_nodes(); ++node) {
      out += block.shares.block(0, node * count, block.size, count);
    }
  });
}

// Tweedie's formulas: within a term the mean moves by Σ g, and the covariance is Σ − Σ P Σ.
void Likelihood::moments(const Estimate& at, const RowMatrix& map, double* means,
                         double* variances) const {
  const Terms terms(rows_, at, floor_, true);
  const Index dim = rows_.dim();
  const Index columns = map.rows();
  const MatrixXd centres = terms.components().means * map.transpose();
  MatrixXd priors(centres.rows(), columns);
  std::vector<MatrixXd> loadings;
  std::vector<MatrixXd> squares;
  for (Index k = 0; k < centres.rows(); ++k) {
    const MatrixXd& factor = terms.components().factors[k];
    const MatrixXd& loading = loadings.emplace_back(
        (factor * factor.transpose() + MatrixXd(floor_.asDiagonal())) * map.transpose());
    priors.row(k) = loading.cwiseProduct(map.transpose()).colwise().sum();
    MatrixXd& square = squares.emplace_back(triangle(dim), columns);
    for (Index i = 0; i < dim; ++i) {
      for (Index j = 0; j <= i; ++j) {
        square.row(lower(i, j)) = (i == j ? 1 : 2) * loading.row(i).cwiseProduct(loading.row(j));
      }
    }
  }
  terms.walk(0, 4, [&](Terms::Block& block, double*) {
    using Column = Eigen::Array<double, kBumpRows, 1>;
    Column total = Column::Constant(1e-300);
    Eigen::ArrayXXd mean = Eigen::ArrayXXd::Zero(kBumpRows, columns);
    Eigen::ArrayXXd spread = mean;
    terms.visit_scores(block, [&](Index term, const double* shares, const MatrixXd& scores,
                                  const MatrixXd& precisions) {
      const Index k = term % centres.rows();
      const Eigen::Map<const Column> share(shares);
      const Column before = total;
      total += share;
      for (Index j = 0; j < columns; ++j) {  // a running mean keeps far components' digits
        Column gap = (scores.middleCols(1, dim) * loadings[k].col(j)).array() +
                     (centres(k, j) - mean.col(j));
        Column within = priors(k, j) - (precisions * squares[k].col(j)).array();
        if (const double* scatter = rows_.scatter(block.index)) {  // it adds to one entry of Σ
          const Index last = rows_.noisy() - 1;
          const Column added = map(j, last) * Eigen::Map<const Column>(scatter);
          gap += added * scores.col(1 + last).array();
          within += added * (map(j, last) - added * precisions.col(lower(last, last)).array());
          for (Index i = 0; i < dim; ++i)
            within -= 2 * loadings[k](i, j) * added * precisions.col(lower(i, last)).array();
        }
        mean.col(j) += share / total * gap;
        spread.col(j) += share * (within + before / total * gap.square());
      }
    });
    const Index first = block.index * kBumpRows * columns;
    Eigen::Map<RowMatrix>(means + first, block.size, columns) = mean.topRows(block.size);
    Eigen::Map<RowMatrix>(variances + first, block.size, columns) =
        (spread.colwise() / total).max(0.0).topRows(block.size);
  });
}

}  // namespace mmdkit::likelihood
