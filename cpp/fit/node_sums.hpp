// Expected kernel values between a law's nodes and other things, with their gradients in φ.
#pragma once

#include <array>
#include <vector>

#include "models/node_model.hpp"
#include "simd/model_ops.hpp"

namespace mmdkit::fit {

// One Gaussian term of the kernel, widened by one Gaussian of the noise law. At error bar e it is
// a probe with this weight and the variance `variance + scale · e²`.
struct Blur {
  double weight;
  double variance;
  double scale;
};

// A value, then its gradient in the φ of the nodes.
using NodeTerm = std::array<double, 1 + models::kMostParams>;

class NodeSums {
 public:
  // Queues a data value, or another law's nodes.
  void add_value(const Blur& blur, double value, double error, double weight) {
    probes_.push_back({weight * blur.weight, value, blur.variance + blur.scale * error * error});
  }
  void add_nodes(const std::vector<Blur>& blurs, const models::Nodes& other, double error);

  // The expected kernel between `nodes` and all that was queued, which is then forgotten.
  NodeTerm against(const models::Law& law, const models::Nodes& nodes);
  // The same between nodes that do not move and themselves, given the matrix from `gram`.
  NodeTerm against_themselves(const models::Law& law, const models::Nodes& nodes,
                              const std::vector<double>& gram);
  std::vector<double> gram(const std::vector<Blur>& blurs, const models::Nodes& nodes);

 private:
  void sum_probes(const models::Nodes& nodes);
  [[nodiscard]] NodeTerm contract(const models::Law& law, const models::Nodes& nodes) const;

  const simd::ModelOps* ops_ = simd::active().models;
  std::vector<simd::Probe> probes_;
  std::vector<double> sums_;
};

}  // namespace mmdkit::fit
