#include "fit/law_objective.hpp"

#include <algorithm>
#include <numeric>
#include <stdexcept>
#include <utility>

#include "parallel/blocks.hpp"

namespace mmdkit::fit {

LawObjective::LawObjective(std::shared_ptr<const models::NodeModel> model,
                           std::vector<double> values, std::vector<double> weights, LineNoise noise)
    : model_(std::move(model)),
      values_(std::move(values)),
      weights_(std::move(weights)),
      noise_(std::move(noise)),
      mean_shares_(noise_.levels.size()) {
  const Index levels = std::ssize(noise_.levels);
  if (values_.empty() || weights_.size() != values_.size() || model_->conditional_rows() != 0 ||
      (noise_.errors.size() != 1 && noise_.errors.size() != values_.size()) || levels == 0 ||
      std::ssize(noise_.shares) != std::ssize(noise_.errors) * levels) {
    throw std::invalid_argument("the model, data and noise do not match");
  }
  const double total = std::reduce(weights_.begin(), weights_.end());
  for (Index row = 0; row < std::ssize(values_); ++row) {
    weights_[row] /= total;
    for (Index l = 0; l < levels; ++l) {
      mean_shares_[l] += weights_[row] * noise_.shares[bar(row) * levels + l];
    }
  }
}

double LawObjective::row_cost(const models::Nodes& nodes) const {
  return 1.5 * nodes.stride * (1 + noise_.once.size());
}

Index LawObjective::block_rows(const models::Nodes& nodes) const {
  return std::clamp<Index>(static_cast<Index>(1e5 / row_cost(nodes)), 8, 1024);
}

std::vector<NodeTerm> LawObjective::self_terms(const models::Nodes& nodes) const {
  std::vector<NodeTerm> terms(noise_.levels.size());
  const double cost = row_cost(nodes) * nodes.count * terms.size();
  parallel::for_blocks(std::ssize(terms), cost, [&](Index level, int) {
    NodeSums sums;
    sums.add_nodes(noise_.twice, nodes, noise_.levels[level]);
    terms[level] = sums.against(model_->law(), nodes);
  });
  return terms;
}

void LawObjective::add_self(const std::vector<NodeTerm>& terms, const double* shares,
                            double* out) const {
  for (const NodeTerm& term : terms) {
    out[0] += *shares * term[0];
    model_->add_gradient(0, &term[1], 2 * *shares++, out + 1);  // both draws depend on θ
  }
}

void LawObjective::add_cross(const NodeTerm& term, double* out) const {
  out[0] += term[0];
  model_->add_gradient(0, &term[1], 1, out + 1);
}

std::vector<double> LawObjective::evaluate(const double* theta) const {
  models::Nodes nodes;
  model_->nodes(theta, 0, nodes);
  const Index width = 1 + n_params();
  const Index size = block_rows(nodes);
  const auto visit = [&](Index block, int, double* partial) {
    NodeSums sums;
    const Index end = std::min((block + 1) * size, n_rows());
    for (const Blur& blur : noise_.once) {
      for (Index row = block * size; row < end; ++row) {
        sums.add_value(blur, values_[row], noise_.errors[bar(row)], weights_[row]);
      }
    }
    add_cross(sums.against(model_->law(), nodes), partial + width);
  };
  auto terms =
      parallel::sum_blocks(ceil_div(n_rows(), size), 2 * width, row_cost(nodes) * n_rows(), visit);
  add_self(self_terms(nodes), mean_shares_.data(), terms.data());
  return terms;
}

void LawObjective::row_terms(const double* theta, double* out) const {
  models::Nodes nodes;
  model_->nodes(theta, 0, nodes);
  const std::vector<NodeTerm> self = self_terms(nodes);
  const Index width = 1 + n_params();
  const Index size = block_rows(nodes);
  std::fill_n(out, 2 * width * n_rows(), 0.0);
  parallel::for_blocks(ceil_div(n_rows(), size), row_cost(nodes) * n_rows(), [&](Index block, int) {
    NodeSums sums;
    for (Index row = block * size; row < std::min((block + 1) * size, n_rows()); ++row) {
      double* to = out + 2 * width * row;
      add_self(self, &noise_.shares[bar(row) * self.size()], to);
      for (const Blur& blur : noise_.once) {
        sums.add_value(blur, values_[row], noise_.errors[bar(row)], 1);
      }
      add_cross(sums.against(model_->law(), nodes), to + width);
    }
  });
}

}  // namespace mmdkit::fit
