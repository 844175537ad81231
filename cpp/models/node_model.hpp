// A law on the line whose parameters are affine in θ, and may follow covariates. In row i,
//
//   φ = origin + basis · θ[:r] + direction · (offsets[i] + covariates[i] · θ[r:]).
#pragma once

#include <vector>

#include "models/law.hpp"
#include "models/model.hpp"

namespace mmdkit::models {

struct Predictor {
  std::vector<double> origin;      // (k)
  std::vector<double> basis;       // (k, r)
  std::vector<double> direction;   // (k)
  std::vector<double> offsets;     // (rows); empty without covariates
  std::vector<double> covariates;  // (rows, q)
};

// One row's nodes. Each array has `stride` entries, with zero weight after the first `count`.
class Nodes {
 public:
  enum Field : std::uint8_t { kWeight, kMean, kVariance };

  Index count = 0;
  Index stride = 0;

  [[nodiscard]] const double* values(Field field) const { return &data_[field * stride]; }
  // The weight times the derivative in φⱼ: of the log weight, of the mean or of the variance.
  [[nodiscard]] const double* slopes(Field field, Index j) const {
    return &data_[(3 * (1 + j) + field) * stride];
  }

 private:
  friend class NodeModel;
  std::vector<double> data_;
  std::vector<Node> raw_;
};

class NodeModel final : public Model {
 public:
  // Row i uses the rule `rules[groups[i]]`. With `logarithmic`, nodes that move are seen in logs.
  NodeModel(Law law, std::vector<std::vector<Site>> rules, bool logarithmic, Predictor predictor,
            std::vector<Index> groups);

  [[nodiscard]] Index dim() const override { return 1; }
  [[nodiscard]] Index n_params() const override { return r_ + q_; }
  [[nodiscard]] Index conditional_rows() const override { return std::ssize(groups_); }
  void draw(const double* theta, Batch& batch) const override;
  void backward(const double* theta, const Batch& batch, const double* pull, const double* share,
                double* out) const override;

  [[nodiscard]] const Law& law() const { return law_; }
  [[nodiscard]] const std::vector<std::vector<Site>>& rules() const { return rules_; }
  [[nodiscard]] Index group(Index row) const { return groups_.empty() ? 0 : groups_[row]; }
  void nodes(const double* theta, Index row, Nodes& out) const;
  // Adds factor · (the gradient in θ) to out[0], out[stride], …, given one in the row's φ.
  void add_gradient(Index row, const double* in_phi, double factor, double* out,
                    Index stride = 1) const;

 private:
  [[nodiscard]] std::array<Dual, kMostParams> parameters(const double* theta, Index row) const;

  Law law_;
  std::vector<std::vector<Site>> rules_;
  bool logarithmic_;
  Predictor predictor_;
  std::vector<Index> groups_;
  Index r_;
  Index q_;
};

}  // namespace mmdkit::models
