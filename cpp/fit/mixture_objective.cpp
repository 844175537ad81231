#include "fit/mixture_objective.hpp"

#include <utility>

namespace mmdkit::fit {

MixtureObjective::MixtureObjective(std::shared_ptr<const models::LatentMixture> model,
                                   std::shared_ptr<const RowBlocks> rows,
                                   std::shared_ptr<const RowBlocks> self_rows,
                                   GaussianKernel kernel, NoiseNodes nodes, NoiseNodes pair_nodes,
                                   std::vector<double> map)
    : model_(std::move(model)),
      rows_(std::move(rows)),
      self_rows_(std::move(self_rows)),
      kernel_(std::move(kernel)),
      nodes_(std::move(nodes)),
      pair_nodes_(std::move(pair_nodes)),
      map_(std::move(map)) {
  BumpSums::check(*model_, Slots::components, kernel_, nodes_, map_, *rows_);
  BumpSums::check(*model_, Slots::pairs, kernel_, pair_nodes_, map_, *rows_);
  BumpSums::check(*model_, Slots::pairs, kernel_, pair_nodes_, map_, *self_rows_);
}

BumpSums MixtureObjective::sums(const double* theta, Slots slots) const {
  return {*model_, theta, slots, kernel_, slots == Slots::pairs ? pair_nodes_ : nodes_, map_};
}

std::vector<double> MixtureObjective::evaluate(const double* theta) const {
  std::vector<double> terms;
  for (const Slots slots : {Slots::pairs, Slots::components}) {
    const RowBlocks& rows = slots == Slots::pairs ? *self_rows_ : *rows_;
    const BumpSums bumps = sums(theta, slots);
    const Index width = bumps.n_features();
    const auto totals = bumps.walk(rows, width, false, [width](BumpSums::Block& block) {
      simd::active().fit->add_weighted(block.features.data(), width, block.weights, block.count,
                                       block.partial);
    });
    const Eigen::MatrixXd term =
        bumps.to_params(Eigen::Map<const Eigen::MatrixXd>(totals.data(), 1, width)) /
        rows.total_weight();
    terms.insert(terms.end(), term.data(), term.data() + term.size());
  }
  return terms;
}

void MixtureObjective::row_terms(const double* theta, double* out) const {
  const Index width = 1 + n_params();
  Eigen::Map<RowMatrix> terms(out, n_rows(), 2 * width);
  for (const Slots slots : {Slots::pairs, Slots::components}) {
    const BumpSums bumps = sums(theta, slots);
    bumps.walk(*rows_, 0, false, [&](BumpSums::Block& block) {
      terms.block(block.first, slots == Slots::pairs ? 0 : width, block.size, width) =
          bumps.to_params(block.features.topRows(block.size));
    });
  }
}

}  // namespace mmdkit::fit
