#include "fit/regression_objective.hpp"

#include <algorithm>
#include <numeric>
#include <stdexcept>
#include <utility>

#include "parallel/blocks.hpp"

namespace mmdkit::fit {
namespace {

constexpr Index kMostGramEntries = Index{1} << 23;

bool fits(const Partners& partners, Index n) {
  const auto& [starts, rows, weights] = partners;
  if (starts.empty()) return true;
  return std::ssize(starts) == n + 1 && starts[0] == 0 && starts[n] == std::ssize(rows) &&
         std::is_sorted(starts.begin(), starts.end()) && weights.size() == rows.size() &&
         std::all_of(rows.begin(), rows.end(), [n](Index row) { return row >= 0 && row < n; });
}

}  // namespace

struct RegressionObjective::Workspace {
  models::Nodes own;
  models::Nodes partner;
  NodeSums sums;
};

RegressionObjective::RegressionObjective(std::shared_ptr<const models::NodeModel> model,
                                         std::vector<double> values, std::vector<double> weights,
                                         std::vector<Blur> kernel, Partners partners)
    : model_(std::move(model)),
      values_(std::move(values)),
      weights_(std::move(weights)),
      kernel_(std::move(kernel)),
      partners_(std::move(partners)) {
  const Index n = std::ssize(values_);
  if (n == 0 || std::ssize(weights_) != n || model_->conditional_rows() != n ||
      !fits(partners_, n)) {
    throw std::invalid_argument("the model, data and pairs do not match");
  }
  const double total = std::reduce(weights_.begin(), weights_.end());
  for (double& weight : weights_) weight /= total;
  Index entries = 0;
  for (const auto& rule : model_->rules()) entries += std::ssize(rule) * padded(std::ssize(rule));
  const double pair_cost = 50 + 1.0 * entries * kernel_.size() / model_->rules().size();
  cost_ = pair_cost * std::max(n, std::ssize(partners_.rows));
  block_rows_ = std::clamp<Index>(static_cast<Index>(1e5 * n / cost_), 1, 1024);
  if (!model_->law().moves && entries <= kMostGramEntries) tabulate_grams();
}

void RegressionObjective::tabulate_grams() {
  const std::vector<double> theta(model_->n_params());
  Workspace work;
  grams_.resize(model_->rules().size());
  for (Index row = 0; row < std::ssize(values_); ++row) {
    std::vector<double>& gram = grams_[model_->group(row)];
    if (!gram.empty()) continue;
    model_->nodes(theta.data(), row, work.own);
    gram = work.sums.gram(kernel_, work.own);
  }
}

void RegressionObjective::add_pair(Index i, Index j, double weight, Workspace& work,
                                   double* out) const {
  const models::Law& law = model_->law();
  const models::Nodes& nodes = i == j ? work.own : work.partner;
  NodeTerm self;
  if (i == j && !grams_.empty()) {
    self = work.sums.against_themselves(law, nodes, grams_[model_->group(j)]);
  } else {
    work.sums.add_nodes(kernel_, work.own, 0);
    self = work.sums.against(law, nodes);
  }
  for (const Blur& blur : kernel_) work.sums.add_value(blur, values_[j], 0, 1);
  const NodeTerm cross = work.sums.against(law, nodes);

  out[0] += weight * self[0];
  model_->add_gradient(i, &self[1], 2 * weight, out + 1);
  out += 1 + n_params();
  out[0] += weight * cross[0];
  model_->add_gradient(i, &cross[1], weight, out + 1);
}

void RegressionObjective::add_row(const double* theta, Index row, double weight, Workspace& work,
                                  double* out) const {
  model_->nodes(theta, row, work.own);
  if (partners_.starts.empty()) return add_pair(row, row, weight, work, out);
  for (Index at = partners_.starts[row]; at < partners_.starts[row + 1]; ++at) {
    const Index partner = partners_.rows[at];
    if (partner != row) model_->nodes(theta, partner, work.partner);
    add_pair(partner, row, weight * partners_.weights[at], work, out);
  }
}

std::vector<double> RegressionObjective::evaluate(const double* theta) const {
  const auto visit = [&](Index block, int, double* partial) {
    Workspace work;
    const Index end = std::min((block + 1) * block_rows_, n_rows());
    for (Index row = block * block_rows_; row < end; ++row) {
      add_row(theta, row, weights_[row], work, partial);
    }
  };
  return parallel::sum_blocks(ceil_div(n_rows(), block_rows_), 2 * (1 + n_params()), cost_, visit);
}

void RegressionObjective::row_terms(const double* theta, double* out) const {
  const Index width = 2 * (1 + n_params());
  std::fill_n(out, width * n_rows(), 0.0);
  parallel::for_blocks(ceil_div(n_rows(), block_rows_), cost_, [&](Index block, int) {
    Workspace work;
    const Index end = std::min((block + 1) * block_rows_, n_rows());
    for (Index row = block * block_rows_; row < end; ++row) {
      add_row(theta, row, 1, work, out + width * row);
    }
  });
}

}  // namespace mmdkit::fit
