#include "fit/shared_bumps.hpp"

#include <Eigen/Cholesky>

namespace mmdkit::fit {
namespace {

using Eigen::MatrixXd;

void unpack(const double* packed, MatrixXd& matrix, Index stride = 1) {
  for (Index i = 0; i < matrix.rows(); ++i) {
    for (Index j = 0; j < matrix.cols(); ++j) matrix(i, j) = packed[lower(i, j) * stride];
  }
}

}  // namespace

SharedBumps::SharedBumps(Index dim, const std::vector<simd::Bump>& bumps,
                         const std::vector<simd::NoiseNode>& nodes, const std::vector<double>& map,
                         const double* noise)
    : dim_(dim) {
  MatrixXd to_fit(dim, dim), errors(dim, dim), added(dim, dim), total(dim, dim), inverse(dim, dim);
  unpack(map.data(), to_fit);
  to_fit.triangularView<Eigen::StrictlyUpper>().setZero();
  unpack(noise, errors, simd::kBumpRows);
  Eigen::LLT<MatrixXd> root(dim);
  for (const simd::NoiseNode& node : nodes) {
    unpack(node.scale, total);
    inverse = to_fit.lazyProduct(total.cwiseProduct(errors));
    added = inverse.lazyProduct(to_fit.transpose());
    for (Index b = 0; b < std::ssize(bumps); ++b) {
      unpack(bumps[b].covariance, total);
      root.compute(total + added);
      inverse.setIdentity();
      for (Index j = 0; j < dim; ++j) root.solveInPlace(inverse.col(j));
      const double determinant_root =
          root.info() == Eigen::Success ? root.matrixLLT().diagonal().prod() : NAN;
      slots_.push_back(bumps[b].slot);
      heights_.push_back(node.weight * bumps[b].height / determinant_root);
      for (Index i = 0; i < dim; ++i) shapes_.push_back(bumps[b].mean[i]);
      for (Index i = 0; i < dim; ++i) {
        for (Index j = 0; j <= i; ++j) shapes_.push_back(inverse(i, j));
      }
    }
  }
}

void SharedBumps::add_moments(const double* values, const double* weights, Index count,
                              double* moments) const {
  simd::active().fit->add_moments(dim_, shapes_.data(), size(), values, weights, count, moments);
}

MatrixXd SharedBumps::features(const double* moments, Index n_features) const {
  const Index width = 1 + dim_ + triangle(dim_);
  MatrixXd out = MatrixXd::Zero(1, n_features);
  MatrixXd inverse(dim_, dim_), second(dim_, dim_), half(dim_, dim_);
  for (Index b = 0; b < size(); ++b, moments += width) {
    double* to = out.data() + slots_[b] * width;
    unpack(&shapes_[b * (width - 1) + dim_], inverse);
    unpack(moments + 1 + dim_, second);
    half = inverse.lazyProduct(second);
    to[0] += heights_[b] * moments[0];
    for (Index i = 0; i < dim_; ++i) {
      to[1 + i] +=
          heights_[b] * inverse.col(i).dot(Eigen::Map<const Eigen::VectorXd>(moments + 1, dim_));
      for (Index j = 0; j <= i; ++j) {
        to[1 + dim_ + lower(i, j)] +=
            heights_[b] / 2 * (half.row(i).dot(inverse.col(j)) - moments[0] * inverse(i, j));
      }
    }
  }
  return out;
}

}  // namespace mmdkit::fit
