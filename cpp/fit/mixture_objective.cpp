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
    const Eigen::VectorXd term =
        sums(theta, slots).mean(slots == Slots::pairs ? *self_rows_ : *rows_, {});
    terms.insert(terms.end(), term.begin(), term.end());
  }
  return terms;
}

void MixtureObjective::row_terms(const double* theta, double* out) const {
  std::fill_n(out, n_rows() * 2 * (1 + n_params()), 0.0);
  for (const Slots slots : {Slots::pairs, Slots::components}) {
    sums(theta, slots).add_row_terms(*rows_, {}, 1, out);
  }
}

}  // namespace mmdkit::fit
