#include "models/node_model.hpp"

#include <algorithm>
#include <numeric>
#include <stdexcept>
#include <utility>

#include "simd/model_ops.hpp"
#include "simd/variate_ops.hpp"

namespace mmdkit::models {

NodeModel::NodeModel(Law law, std::vector<std::vector<Site>> rules, bool logarithmic,
                     Predictor predictor, std::vector<Index> groups)
    : law_(law),
      rules_(std::move(rules)),
      logarithmic_(logarithmic),
      predictor_(std::move(predictor)),
      groups_(std::move(groups)),
      r_(std::ssize(predictor_.basis) / law.n_params),
      q_(groups_.empty() ? 0 : std::ssize(predictor_.covariates) / std::ssize(groups_)) {
  const Index k = law_.n_params;
  bool valid = !rules_.empty() && std::ssize(predictor_.origin) == k &&
               std::ssize(predictor_.direction) == k && std::ssize(predictor_.basis) == k * r_ &&
               predictor_.offsets.size() == groups_.size() &&
               std::ssize(predictor_.covariates) == q_ * std::ssize(groups_);
  for (const auto& rule : rules_) valid = valid && !rule.empty() && rule.size() <= 1U << 14;
  for (const Index group : groups_) valid = valid && group >= 0 && group < std::ssize(rules_);
  if (!valid) throw std::invalid_argument("the law, its sites and its predictor do not match");
}

std::array<Dual, kMostParams> NodeModel::parameters(const double* theta, Index row) const {
  double eta = 0;
  if (!groups_.empty()) {
    eta = std::transform_reduce(theta + r_, theta + r_ + q_,
                                predictor_.covariates.begin() + row * q_, predictor_.offsets[row]);
  }
  std::array<Dual, kMostParams> phi;
  for (Index j = 0; j < law_.n_params; ++j) {
    phi[j].value = std::inner_product(theta, theta + r_, predictor_.basis.begin() + j * r_,
                                      predictor_.origin[j] + predictor_.direction[j] * eta);
    phi[j].slope[j] = 1;
  }
  return phi;
}

void NodeModel::add_gradient(Index row, const double* in_phi, double factor, double* out,
                             Index stride) const {
  double in_eta = 0;
  for (Index j = 0; j < law_.n_params; ++j) {
    const double slope = factor * in_phi[j];
    in_eta += slope * predictor_.direction[j];
    for (Index c = 0; c < r_; ++c) out[c * stride] += slope * predictor_.basis[j * r_ + c];
  }
  for (Index c = 0; c < q_; ++c) {
    out[(r_ + c) * stride] += in_eta * predictor_.covariates[row * q_ + c];
  }
}

void NodeModel::nodes(const double* theta, Index row, Nodes& out) const {
  const std::vector<Site>& sites = rules_[group(row)];
  const Index count = std::ssize(sites);
  const Index stride = padded(count);
  const Index k = law_.n_params;
  if (count != out.count || std::ssize(out.data_) != 3 * (1 + k) * stride) {
    out.data_.assign(3 * (1 + k) * stride, 0.0);
    out.raw_.resize(count);
  }
  out.count = count;
  out.stride = stride;
  Node* raw = out.raw_.data();
  law_.fill(parameters(theta, row).data(), sites, raw);

  double* weights = out.data_.data();
  for (Index a = 0; a < count; ++a) {
    if (law_.moves && logarithmic_) raw[a].mean = log(raw[a].mean + 1e-300);
    weights[a] = raw[a].log_weight.value + sites[a].log_weight;
    weights[stride + a] = law_.moves ? raw[a].mean.value : sites[a].position;
    weights[2 * stride + a] = raw[a].variance.value + sites[a].spread;
  }
  if (count == 1) {
    weights[0] = 1;
  } else {
    std::fill(weights + count, weights + stride, -1e300);
    simd::active().models->normalise(weights, stride);
  }
  for (Index j = 0; j < k; ++j) {
    double* slopes = weights + 3 * (1 + j) * stride;
    double mean_score = 0;
    for (Index a = 0; a < count; ++a) mean_score += weights[a] * raw[a].log_weight.slope[j];
    for (Index a = 0; a < count; ++a) {
      slopes[a] = weights[a] * (raw[a].log_weight.slope[j] - mean_score);
    }
    for (Index a = 0; law_.moves && a < count; ++a) {
      slopes[stride + a] = weights[a] * raw[a].mean.slope[j];
      slopes[2 * stride + a] = weights[a] * raw[a].variance.slope[j];
    }
  }
}

// A set's draws pick their nodes from equal strata. The state holds, for each φⱼ, every draw's
// derivative and then every draw's score.
void NodeModel::draw(const double* theta, Batch& batch) const {
  const Index size = batch.copies * batch.count;
  const Index half = batch.copies / 2;
  std::vector<double> levels(size);
  simd::active().variates->uniform(batch.key.fold(0), levels.data(), size);
  simd::active().variates->normal(batch.key.fold(1), batch.values.data(), size);
  batch.state.resize(2 * law_.n_params * size);
  Nodes law;
  std::vector<double> cumulative;
  for (Index lane = 0; lane < batch.count; ++lane) {
    if (lane == 0 || !groups_.empty()) {
      nodes(theta, batch.rows[lane], law);
      cumulative.resize(law.count);
      std::partial_sum(law.values(Nodes::kWeight), law.values(Nodes::kWeight) + law.count,
                       cumulative.begin());
    }
    for (Index copy = 0; copy < batch.copies; ++copy) {
      const Index i = copy * batch.count + lane;
      const double level = (copy % half + levels[i]) / half * cumulative.back();
      const Index a =
          std::lower_bound(cumulative.begin(), cumulative.end() - 1, level) - cumulative.begin();
      const double sd = std::sqrt(law.values(Nodes::kVariance)[a]);
      const double in_variance = sd > 0 ? batch.values[i] / (2 * sd) : 0;
      const double inverse_weight = 1 / law.values(Nodes::kWeight)[a];
      batch.values[i] = law.values(Nodes::kMean)[a] + sd * batch.values[i];
      for (Index j = 0; j < law_.n_params; ++j) {
        batch.state[2 * j * size + i] =
            inverse_weight *
            (law.slopes(Nodes::kMean, j)[a] + in_variance * law.slopes(Nodes::kVariance, j)[a]);
        batch.state[(2 * j + 1) * size + i] = inverse_weight * law.slopes(Nodes::kWeight, j)[a];
      }
    }
  }
}

void NodeModel::backward(const double* /*theta*/, const Batch& batch, const double* pull,
                         const double* share, double* out) const {
  const Index size = batch.copies * batch.count;
  std::fill_n(out, n_params() * batch.count, 0.0);
  for (Index lane = 0; lane < batch.count; ++lane) {
    std::array<double, kMostParams> in_phi{};
    for (Index j = 0; j < law_.n_params; ++j) {
      for (Index i = lane; i < size; i += batch.count) {
        in_phi[j] += pull[i] * batch.state[2 * j * size + i] +
                     share[i] * batch.state[(2 * j + 1) * size + i];
      }
    }
    add_gradient(batch.rows[lane], in_phi.data(), 1, out + lane, batch.count);
  }
}

}  // namespace mmdkit::models
