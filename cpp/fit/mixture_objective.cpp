#include "fit/mixture_objective.hpp"

#include <algorithm>
#include <utility>

#include "parallel/blocks.hpp"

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

Eigen::VectorXd MixtureObjective::cross_term(const double* theta) const {
  using simd::kBumpRows;
  const BumpSums all = sums(theta, Slots::components);
  if (n_rows() <= 2 * kBumpRows || !all.can_share(*rows_)) return all.mean(*rows_, {});
  const SharedBumps bumps = all.shared(*rows_);
  const Index run =
      kBumpRows * std::clamp<Index>(n_rows() / (16 * kBumpRows), 1, 1 + 1000 / bumps.size());
  const auto add_run = [&](Index index, int, double* partial) {
    for (Index row = index * run; row < std::min((index + 1) * run, n_rows()); row += kBumpRows) {
      const double* block = rows_->block(row / kBumpRows);
      bumps.add_moments(block + kBumpRows, block, kBumpRows, partial);
    }
  };
  const double cost = 0.5 * bumps.n_moments() * n_rows();
  return all.mean(
      *rows_, bumps,
      parallel::sum_blocks(ceil_div(n_rows(), run), bumps.n_moments(), cost, add_run).data());
}

std::vector<double> MixtureObjective::evaluate(const double* theta) const {
  Eigen::VectorXd terms(2 * (1 + n_params()));
  terms.head(1 + n_params()) = sums(theta, Slots::pairs).mean(*self_rows_, {});
  terms.tail(1 + n_params()) = cross_term(theta);
  return {terms.begin(), terms.end()};
}

void MixtureObjective::row_terms(const double* theta, double* out) const {
  std::fill_n(out, n_rows() * 2 * (1 + n_params()), 0.0);
  for (const Slots slots : {Slots::pairs, Slots::components}) {
    sums(theta, slots).add_row_terms(*rows_, {}, 1, out);
  }
}

}  // namespace mmdkit::fit
