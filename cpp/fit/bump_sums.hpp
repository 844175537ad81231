// The closed form that a LatentMixture has under Gaussian kernels and Gaussian-mixture noise.
// For Y ~ N(μ, Σ) and a kernel with covariance H,
//
//   E k(Y, x) = |H|^½ |H + Σ|^(−½) exp(−½ (x − μ)ᵀ (H + Σ)⁻¹ (x − μ)),
//
// which is one bump in x. E k(Y, Y′) is the bump of Y − Y′ at zero.
#pragma once

#include <functional>
#include <memory>

#include "fit/shared_bumps.hpp"
#include "models/latent_mixture.hpp"

namespace mmdkit::fit {

using models::RowMatrix;

// Data rows, transposed block by block for vector code.
class RowBlocks {
 public:
  // values (n, dim); weights (n); noise (n or 1, dim²), error covariances; roots (n, 1 or 0, dim²).
  RowBlocks(const double* values, const double* weights, const double* noise, Index noise_rows,
            const double* roots, Index root_rows, Index n, Index dim);

  [[nodiscard]] Index n_rows() const { return n_; }
  [[nodiscard]] Index dim() const { return dim_; }
  [[nodiscard]] bool has_roots() const { return width_ > 1 + dim_ + triangle(dim_); }
  [[nodiscard]] bool shares_noise() const { return shares_noise_; }
  [[nodiscard]] double total_weight() const { return total_weight_; }
  // Weights, values, noise and roots, each of stride kBumpRows. Padding has no weight.
  [[nodiscard]] const double* block(Index b) const { return &data_[b * width_ * simd::kBumpRows]; }

 private:
  Index n_;
  Index dim_;
  Index width_;
  bool shares_noise_ = true;
  double total_weight_ = 0;
  std::vector<double> data_;
};

// Noise as a mixture of Gaussians, one a row; see simd::NoiseNode.
struct NoiseNodes {
  std::vector<double> weights;
  RowMatrix scales;  // (nodes, triangle)
  RowMatrix biases;  // (nodes, dim)
};

// A sum of axis-aligned Gaussian kernels: height · |H|^(−½) exp(−½ rᵀH⁻¹r).
struct GaussianKernel {
  RowMatrix variances;  // (terms, dim)
  std::vector<double> heights;
};

// What a BumpSums adds up: one slot for each component, or for each pair k ≥ l at lower(k, l).
enum class Slots : std::uint8_t { components, pairs };

// The bumps of one θ, summed over rows.
class BumpSums {
 public:
  // One block of rows. `features` is (kBumpRows, n_features()): for each slot its value and its
  // gradients in the mean and the covariance's triangle, then the gradient in the shift.
  struct Block {
    Index first;
    Index size;   // of real rows
    Index count;  // with padding
    const double* weights;
    Eigen::Ref<Eigen::MatrixXd> features;
    double* partial;
  };

  BumpSums(const models::LatentMixture& model, const double* theta, Slots slots,
           const GaussianKernel& kernel, const NoiseNodes& nodes, const std::vector<double>& map);

  // Throws unless these fit one another.
  static void check(const models::LatentMixture& model, Slots slots, const GaussianKernel& kernel,
                    const NoiseNodes& nodes, const std::vector<double>& map, const RowBlocks& rows);

  [[nodiscard]] Index n_features() const;

  // Which blocks to visit, and how.
  struct Walk {
    Index first_block = 0;
    Index stride = 1;
    // move(first row, count, values) may add to a block's values, (dim, kBumpRows).
    std::function<void(Index, Index, double*)> move;
  };

  // Visits blocks in parallel, and returns the sum of the `width` numbers that the visits add to
  // `partial`.
  std::vector<double> walk(const RowBlocks& rows, const Walk& how, Index width,
                           const std::function<void(Block&)>& visit) const;

  // The weighted sum over the visited rows of (value, gradient in θ), over all rows' weight.
  [[nodiscard]] Eigen::VectorXd mean(const RowBlocks& rows, const Walk& how) const;
  // Adds each row's own, times `factor`, to its place in an Objective's row terms.
  void add_row_terms(const RowBlocks& rows, const Walk& how, double factor, double* out) const;

  // The fast form for rows that share their noise, where no covariate or bias tells them apart.
  [[nodiscard]] bool can_share(const RowBlocks& rows) const;
  [[nodiscard]] SharedBumps shared(const RowBlocks& rows) const;
  // As `mean`, from the moments that the fast form added up.
  [[nodiscard]] Eigen::VectorXd mean(const RowBlocks& rows, const SharedBumps& bumps,
                                     const double* moments) const;

  // From rows of features to rows of (value, gradient in θ).
  [[nodiscard]] Eigen::MatrixXd to_params(const Eigen::Ref<const Eigen::MatrixXd>& features) const;

 private:
  void add_slot(Index slot, double weight, const Eigen::VectorXd& mean,
                const Eigen::MatrixXd& covariance, const GaussianKernel& kernel);
  void fill_shift_gradient(const Eigen::MatrixXd& covariates, Eigen::MatrixXd& features) const;

  const models::LatentMixture& model_;
  const double* theta_;
  const std::vector<double>& map_;
  models::Components components_;
  bool pairs_;
  Index n_slots_;
  RowMatrix moments_;  // each bump's mean and covariance
  std::vector<simd::Bump> bumps_;
  std::vector<simd::NoiseNode> nodes_;
};

}  // namespace mmdkit::fit
