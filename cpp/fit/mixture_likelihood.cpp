#include "fit/mixture_likelihood.hpp"

#include <Eigen/Cholesky>
#include <array>
#include <cmath>
#include <numbers>
#include <utility>

namespace mmdkit::fit {

using Eigen::MatrixXd;
using Eigen::VectorXd;
using simd::kBumpRows;

MixtureLikelihood::MixtureLikelihood(std::shared_ptr<const models::LatentMixture> model,
                                     std::shared_ptr<const RowBlocks> rows,
                                     const std::vector<double>& floor, NoiseNodes nodes,
                                     std::vector<double> map)
    : model_(std::move(model)),
      rows_(std::move(rows)),
      kernel_{Eigen::Map<const RowMatrix>(floor.data(), 1, std::ssize(floor)),
              {std::pow(2 * std::numbers::pi, -0.5 * model_->dim())}},
      nodes_(std::move(nodes)),
      map_(std::move(map)) {
  BumpSums::check(*model_, Slots::components, kernel_, nodes_, map_, *rows_);
}

BumpSums MixtureLikelihood::sums(const double* theta) const {
  return {*model_, theta, Slots::components, kernel_, nodes_, map_};
}

void MixtureLikelihood::density(const BumpSums::Block& block, const double* background,
                                double* out) const {
  std::fill_n(out, kBumpRows, 1e-290);
  for (Index i = 0; background != nullptr && i < block.size; ++i) {
    out[i] += background[block.first + i];
  }
  for (Index k = 0; k < model_->n_components(); ++k) {
    simd::active().fit->add_scaled(1, block.features.col(k * model_->component_size()).data(),
                                   block.count, out);
  }
}

void MixtureLikelihood::posterior(const double* theta, double* log_density,
                                  double* gradients) const {
  const Index width = model_->n_components() * model_->component_size();
  BumpSums::Walk how;
  how.lifted = true;
  sums(theta).walk(*rows_, how, 0, [&](BumpSums::Block& block) {
    std::array<double, kBumpRows> total{};
    density(block, nullptr, total.data());
    for (Index i = 0; i < block.size; ++i) {
      const Index row = block.first + i;
      log_density[row] = std::log(total[i]) - block.lift[i];
      const double inverse = 1 / total[i];
      for (Index f = 0; gradients != nullptr && f < width; ++f) {
        gradients[row * width + f] = block.features(i, f) * inverse;
      }
    }
  });
}

MatrixXd MixtureLikelihood::information(const double* theta, const double* background) const {
  const Index p = model_->n_params();
  const BumpSums bumps = sums(theta);
  const auto total = bumps.walk(*rows_, {}, p * p, [&](BumpSums::Block& block) {
    const simd::FitOps& ops = *simd::active().fit;
    std::array<double, kBumpRows> factor{};
    density(block, background, factor.data());
    for (Index i = 0; i < kBumpRows; ++i) factor[i] = std::sqrt(block.weights[i]) / factor[i];
    MatrixXd scores = bumps.to_params(block.features);
    scores.array().colwise() *= Eigen::Map<const Eigen::ArrayXd>(factor.data(), kBumpRows);
    for (Index j = 0; j < p; ++j) {
      ops.add_weighted(&scores(0, 1), j + 1, &scores(0, 1 + j), block.count, block.partial + j * p);
    }
  });
  const Eigen::Map<const MatrixXd> upper(total.data(), p, p);
  return MatrixXd(upper.selfadjointView<Eigen::Upper>()) / rows_->total_weight();
}

double MixtureLikelihood::evaluate(const VectorXd& theta, const double* background,
                                   VectorXd& gradient) const {
  const BumpSums bumps = sums(theta.data());
  const Index width = bumps.n_features();
  const auto totals = bumps.walk(*rows_, {}, width + 1, [&](BumpSums::Block& block) {
    const simd::FitOps& ops = *simd::active().fit;
    std::array<double, kBumpRows> factor{};
    density(block, background, factor.data());
    block.partial[width] += ops.log_likelihood(block.weights, factor.data(), block.count);
    ops.add_weighted(block.features.data(), width, factor.data(), block.count, block.partial);
  });
  const MatrixXd terms = bumps.to_params(Eigen::Map<const MatrixXd>(totals.data(), 1, width));
  gradient = terms.rightCols(theta.size()).transpose() / rows_->total_weight();
  return totals[width] / rows_->total_weight();
}

// A search makes hundreds of these small steps, and SciPy's overhead would be most of each.
void MixtureLikelihood::climb(Eigen::Ref<VectorXd> theta, const double* background,
                              const VectorXd& units, double tolerance, Index max_steps) const {
  constexpr double kRidge = 0.01;
  constexpr double kLongestStep = 2;  // in units
  const Index p = theta.size();
  // The inverse Hessian, in units, starts from the information matrix.
  MatrixXd inverse =
      units.asDiagonal() * information(theta.data(), background) * units.asDiagonal();
  inverse.diagonal().array() += kRidge;
  inverse = MatrixXd(inverse.llt().solve(MatrixXd::Identity(p, p)));

  VectorXd gradient;
  VectorXd next_gradient;
  double value = evaluate(theta, background, gradient);
  gradient.array() *= units.array();
  for (Index step = 0; step < max_steps; ++step) {
    VectorXd move = inverse * gradient;
    if (!(move.dot(gradient) > 2 * tolerance)) return;
    move /= std::max(1.0, move.cwiseAbs().maxCoeff() / kLongestStep);
    double next = 0;
    for (int attempt = 0;; ++attempt, move *= 0.3) {
      if (attempt == 12) return;
      next = evaluate(theta + move.cwiseProduct(units), background, next_gradient);
      if (next > value + 1e-4 * move.dot(gradient) && next_gradient.allFinite()) break;
    }
    theta += move.cwiseProduct(units);
    next_gradient.array() *= units.array();
    const VectorXd change = gradient - next_gradient;
    if (const double curvature = move.dot(change); curvature > 0) {
      const VectorXd image = inverse * change / curvature;
      inverse += (1 + change.dot(image)) / curvature * move * move.transpose() -
                 image * move.transpose() - move * image.transpose();
    } else {
      inverse *= 2;
    }
    value = next;
    gradient = next_gradient;
  }
}

}  // namespace mmdkit::fit
