#include "fit/node_sums.hpp"

#include <algorithm>

namespace mmdkit::fit {

using models::Nodes;

void NodeSums::add_nodes(const std::vector<Blur>& blurs, const Nodes& other, double error) {
  for (Blur blur : blurs) {
    const double own = blur.variance;
    for (Index b = 0; b < other.count; ++b) {
      blur.variance = own + other.values(Nodes::kVariance)[b];
      add_value(blur, other.values(Nodes::kMean)[b], error, other.values(Nodes::kWeight)[b]);
    }
  }
}

void NodeSums::sum_probes(const Nodes& nodes) {
  sums_.assign(3 * nodes.stride, 0.0);
  ops_->add_probes(nodes.values(Nodes::kMean), nodes.values(Nodes::kVariance), nodes.count,
                   probes_.data(), std::ssize(probes_), sums_.data());
  probes_.clear();
}

NodeTerm NodeSums::contract(const models::Law& law, const Nodes& nodes) const {
  const auto dot = [&](const double* factors, Index field) {
    const double* sums = &sums_[field * nodes.stride];
    return nodes.count == 1 ? factors[0] * sums[0] : ops_->dot(factors, sums, nodes.count);
  };
  NodeTerm term{dot(nodes.values(Nodes::kWeight), 0)};
  for (Index j = 0; j < law.n_params; ++j) {
    term[1 + j] = dot(nodes.slopes(Nodes::kWeight, j), 0);
    if (!law.moves) continue;
    term[1 + j] +=
        dot(nodes.slopes(Nodes::kMean, j), 1) + dot(nodes.slopes(Nodes::kVariance, j), 2);
  }
  return term;
}

NodeTerm NodeSums::against(const models::Law& law, const Nodes& nodes) {
  sum_probes(nodes);
  return contract(law, nodes);
}

NodeTerm NodeSums::against_themselves(const models::Law& law, const Nodes& nodes,
                                      const std::vector<double>& gram) {
  sums_.resize(3 * nodes.stride);
  ops_->multiply(gram.data(), nodes.values(Nodes::kWeight), nodes.count, sums_.data());
  return contract(law, nodes);
}

std::vector<double> NodeSums::gram(const std::vector<Blur>& blurs, const Nodes& nodes) {
  std::vector<double> matrix(nodes.count * nodes.stride);
  for (Index b = 0; b < nodes.count; ++b) {
    for (Blur blur : blurs) {
      blur.variance += nodes.values(Nodes::kVariance)[b];
      add_value(blur, nodes.values(Nodes::kMean)[b], 0, 1);
    }
    sum_probes(nodes);
    std::copy_n(sums_.begin(), nodes.stride, &matrix[b * nodes.stride]);
  }
  return matrix;
}

}  // namespace mmdkit::fit
