#include "likelihood/scoring.hpp"

#include <algorithm>
#include <cmath>

namespace mmdkit::likelihood {
namespace {

using Eigen::MatrixXd;
using Eigen::VectorXd;

// The place in θ of column j of component k's tangents.
Index place(const MixtureLayout& layout, Index k, Index j) {
  const Index own = layout.own_size();
  return j < own ? layout.component_begin(k) + j : layout.line_begin() + j - own;
}

VectorXd quadratic_forms(const MatrixXd& matrix, const MatrixXd& columns) {
  return columns.cwiseProduct(matrix * columns).colwise().sum();
}

// Rounding can leave a nearly singular matrix indefinite.
Eigen::LLT<MatrixXd> factorise(MatrixXd matrix) {
  Eigen::LLT<MatrixXd> root;
  for (const double ridge : {1e-9, 1e-6, 1e-3, 1.0}) {
    matrix.diagonal() = (1 + ridge) * matrix.diagonal().array().abs() + 1e-100;
    if (root.compute(matrix).info() == Eigen::Success) break;
  }
  return root;
}

}  // namespace

Scoring::Scoring(const Estimate& at, const Sums& sums, double row_weight,
                 const std::vector<Index>& fixed)
    : layout_(at.layout), fixed_(fixed) {
  const Index own = layout_.own_size();
  const Index shared = layout_.line_size();
  counts_ = (sums.counts.cwiseMax(sums.at.weights * sums.counts.sum()) / row_weight).array() + 0.1;
  VectorXd free = VectorXd::Ones(layout_.size());
  free(fixed).setZero();
  MatrixXd line = MatrixXd::Zero(shared, shared);
  MatrixXd shift = MatrixXd::Zero(layout_.dim, layout_.dim);
  for (Index k = 0; k < layout_.n_components; ++k) {
    const models::Tangents t = layout_.tangents(at.theta.data(), sums.at, k, false);
    const MatrixXd precision = sums.precisions[k] / (sums.counts[k] + 1e-200);
    const MatrixXd left = t.left.transpose() * precision;
    const MatrixXd mixed = left * t.right;
    MatrixXd block = (left * t.left).cwiseProduct(t.right.transpose() * precision * t.right);
    block += mixed.cwiseProduct(mixed.transpose()) + t.mean.transpose() * precision * t.mean;
    block *= counts_[k];
    // Where an sd is near zero, the curvature that is left comes from the gradient in the variance.
    block.diagonal() += 2 / row_weight * quadratic_forms(sums.spreads[k], t.factor).cwiseAbs() +
                        0.3 * std::sqrt(counts_[k]) * quadratic_forms(precision, t.factor);
    for (Index j = 0; j < own + shared; ++j) {
      if (free[place(layout_, k, j)] > 0) continue;
      block.row(j).setZero();
      block.col(j).setZero();
      block(j, j) = 1;
    }
    own_.push_back(factorise(block.topLeftCorner(own, own)));
    couplings_.emplace_back(own_[k].solve(block.topRightCorner(own, shared)));
    line += block.bottomRightCorner(shared, shared) -
            block.bottomLeftCorner(shared, own) * couplings_[k];
    shift += counts_[k] * precision;
  }
  line_ = factorise(line);
  shift_ = factorise(shift);
}

void Scoring::solve(Eigen::Ref<VectorXd> vector) const {
  const Index count = layout_.n_components;
  auto odds = vector.head(count - 1);
  odds = odds.cwiseQuotient(counts_.tail(count - 1)).array() + odds.sum() / counts_[0];
  auto line = vector.segment(layout_.line_begin(), layout_.line_size());
  const auto own = [&](Index k) {
    return vector.segment(layout_.component_begin(k), layout_.own_size());
  };
  for (Index k = 0; k < count; ++k) line -= couplings_[k].transpose().lazyProduct(own(k));
  line = line_.solve(line).eval();
  for (Index k = 0; k < count; ++k) own(k) = (own_[k].solve(own(k)) - couplings_[k] * line).eval();
  Eigen::Map<RowMatrix> shift(vector.data() + layout_.shift_begin(), layout_.dim,
                              layout_.n_covariates);
  shift = shift_.solve(shift).eval();
  vector(fixed_).setZero();
}

double Scoring::length(const Eigen::Ref<const VectorXd>& step) const {
  const VectorXd line = step.segment(layout_.line_begin(), layout_.line_size());
  double square = (line_.matrixU() * line).squaredNorm() / counts_.sum();
  for (Index k = 0; k < layout_.n_components; ++k) {
    const VectorXd own =
        step.segment(layout_.component_begin(k), layout_.own_size()) + couplings_[k] * line;
    square = std::max(square, (own_[k].matrixU() * own).squaredNorm() / counts_[k]);
    if (k > 0) square = std::max(square, step[k - 1] * step[k - 1] / 2);
  }
  return std::sqrt(square);
}

bool lift_sds(Estimate& at, const Sums& sums, const std::vector<Index>& fixed) {
  const MixtureLayout& layout = at.layout;
  VectorXd slopes = VectorXd::Zero(layout.size());  // in each variance
  VectorXd curvatures = slopes;
  for (Index k = 0; k < layout.n_components; ++k) {
    const models::Tangents t = layout.tangents(at.theta.data(), sums.at, k, true);
    const VectorXd slope = quadratic_forms(sums.spreads[k], t.factor);
    const VectorXd precision = quadratic_forms(sums.precisions[k], t.factor);
    for (Index j = 0; j < slope.size(); ++j) {
      slopes[place(layout, k, j)] += slope[j];
      curvatures[place(layout, k, j)] +=
          precision[j] * precision[j] / (2 * sums.counts[k] + 1e-200);
    }
  }
  slopes(fixed).setZero();
  bool lifted = false;
  for (const Index j : layout.sds()) {
    // A tenth of the scoring step, which overshoots where error bars differ.
    const double variance = slopes[j] > 0 ? 0.1 * slopes[j] / curvatures[j] : 0;
    if (at.theta[j] * at.theta[j] >= 0.1 * variance) continue;
    at.theta[j] = std::sqrt(variance);
    lifted = true;
  }
  return lifted;
}

}  // namespace mmdkit::likelihood
