#include "likelihood/splits.hpp"

#include <Eigen/Eigenvalues>
#include <algorithm>
#include <cmath>

namespace mmdkit::likelihood {
namespace {

using Eigen::MatrixXd;
using Eigen::VectorXd;
using Eigensolver = Eigen::SelfAdjointEigenSolver<MatrixXd>;

constexpr Index kAnchors = 32;  // rows that are tried as the middle of a dense part

// The latent law of some of the points. It is kept wide enough for EM to move it.
models::Gaussian describe(const MatrixXd& points, const std::vector<Index>& members,
                          const VectorXd& noise) {
  MatrixXd part = points(Eigen::all, members);
  const VectorXd mean = part.rowwise().mean();
  part.colwise() -= mean;
  MatrixXd covariance = part * part.transpose() / part.cols();
  const Eigen::ArrayXd variances = covariance.diagonal() + 0.01 * noise;
  covariance *= 0.95;
  covariance.diagonal() = variances;
  const VectorXd signal = (1 - noise.array() / variances).max(0.3).sqrt();
  return {1.0 * part.cols() / points.cols(), mean,
          signal.asDiagonal() * covariance * signal.asDiagonal()};
}

// Directions in which a cluster may divide: its columns, and its axes of variance, flatness and
// skew.
MatrixXd directions(const MatrixXd& centred, const VectorXd& noise) {
  const Index m = centred.rows();
  if (m == 1) return MatrixXd::Ones(1, 1);
  const VectorXd scale = (centred.rowwise().squaredNorm() / centred.cols() + noise).cwiseSqrt();
  const MatrixXd standard = scale.cwiseInverse().asDiagonal() * centred;
  const Eigensolver axes(standard * standard.transpose() / centred.cols());
  const MatrixXd whitening =
      scale.cwiseInverse().asDiagonal() * axes.eigenvectors() *
      axes.eigenvalues().cwiseMax(1e-8).cwiseSqrt().cwiseInverse().asDiagonal();
  const MatrixXd white = whitening.transpose() * centred;
  const MatrixXd weighted = white * white.colwise().squaredNorm().asDiagonal();
  const Eigensolver fourth(weighted * white.transpose());
  MatrixXd found(m, m + 3);
  found << MatrixXd::Identity(m, m), whitening.col(m - 1), whitening * fourth.eigenvectors().col(0),
      whitening * weighted.rowwise().sum();
  return found;
}

}  // namespace

std::vector<models::Gaussian> two_sides(const MatrixXd& points, const VectorXd& noise) {
  const Index n = points.cols();
  const MatrixXd centred = points.colwise() - points.rowwise().mean();
  const MatrixXd projections = centred.transpose() * directions(centred, noise);
  double best = 0;
  double threshold = 0;
  Index direction = -1;
  for (Index j = 0; j < projections.cols(); ++j) {
    VectorXd sorted = projections.col(j);
    if (!sorted.allFinite()) continue;
    std::sort(sorted.begin(), sorted.end());
    // The far tails of the noise must not be what is cut off.
    const VectorXd clipped = sorted.cwiseMax(sorted[n / 40]).cwiseMin(sorted[n - 1 - n / 40]);
    const double mean = clipped.mean();
    const double total = (clipped.array() - mean).square().sum() + 1e-300;
    double below = 0;
    for (Index i = 1; i < n; ++i) {
      below += clipped[i - 1] - mean;
      const double explained = below * below * n / (total * i * (n - i));
      if (explained > best && sorted[i] > sorted[i - 1]) {
        best = explained;
        threshold = sorted[i - 1];
        direction = j;
      }
    }
  }
  if (direction < 0) return {};
  std::vector<Index> low;
  std::vector<Index> high;
  for (Index i = 0; i < n; ++i) (projections(i, direction) > threshold ? high : low).push_back(i);
  return {describe(points, low, noise), describe(points, high, noise)};
}

models::Gaussian densest_part(const MatrixXd& points, const VectorXd& noise, double share,
                              Index fewest) {
  const Index n = points.cols();
  const Index rank = std::min(std::max<Index>(share * n, fewest), n - 1);
  // Distances are in each column's median absolute gap between rows.
  MatrixXd standard = points.transpose();
  for (Index j = 0; j < points.rows(); ++j) {
    VectorXd gaps = (standard.col(j) - standard.col(j).reverse()).cwiseAbs();
    std::nth_element(gaps.begin(), gaps.begin() + n / 2, gaps.end());
    standard.col(j) /= std::sqrt(gaps[n / 2] * gaps[n / 2] + noise[j]);
  }
  double radius = HUGE_VAL;
  VectorXd nearest = VectorXd::Zero(n);
  VectorXd distances;
  VectorXd ordered;
  for (Index anchor = 0; anchor < n; anchor += ceil_div(n, kAnchors)) {
    distances.setZero(n);
    for (Index j = 0; j < points.rows(); ++j) {
      distances.array() += (standard.col(j).array() - standard(anchor, j)).square();
    }
    if ((distances.array() < radius).count() <= rank) continue;
    ordered = distances;
    std::nth_element(ordered.begin(), ordered.begin() + rank, ordered.end());
    radius = ordered[rank];
    nearest = distances;
  }
  std::vector<Index> members;
  const double reach = std::pow(4, 1.0 / points.rows());  // twice the volume
  for (Index i = 0; i < n; ++i) {
    if (nearest[i] <= reach * radius) members.push_back(i);
  }
  return describe(points, members, noise);
}

}  // namespace mmdkit::likelihood
