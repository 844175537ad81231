#include "fit/integrated_objective.hpp"

#include <algorithm>
#include <stdexcept>
#include <utility>

namespace mmdkit::fit {
namespace {

using simd::kBumpRows;

constexpr Index kStepRows = 4096;

enum Purpose : std::uint8_t { kFixed, kSteps, kTwin };

}  // namespace

IntegratedObjective::IntegratedObjective(std::shared_ptr<const models::LatentMixture> model,
                                         std::shared_ptr<const RowBlocks> rows,
                                         GaussianKernel kernel,
                                         std::shared_ptr<const NoisyDraws> noise,
                                         std::uint64_t seed, Index passes)
    : model_(std::move(model)),
      rows_(std::move(rows)),
      kernel_(std::move(kernel)),
      noise_(std::move(noise)),
      key_{seed},
      passes_(passes),
      no_map_(triangle(model_->dim())) {
  const RowMatrix matrix = RowMatrix::Zero(1, triangle(model_->dim()));
  const RowMatrix vector = RowMatrix::Zero(1, model_->dim());
  no_nodes_ = {{-1}, {1.0}, matrix, matrix, vector, vector};
  BumpSums::check(*model_, Slots::components, kernel_, no_nodes_, no_map_, *rows_);
  noise_->check(rows_->n_rows(), model_->dim());
  if (passes < 1 || noise_->follows_value() || noise_->is_callback()) {
    throw std::invalid_argument("this noise needs the simulated objective");
  }
}

std::shared_ptr<StochasticObjective> IntegratedObjective::twin() const {
  auto copy = std::make_shared<IntegratedObjective>(*this);
  copy->key_ = key_.fold(kTwin);
  return copy;
}

Index IntegratedObjective::steps_per_epoch() const { return ceil_div(n_rows(), kStepRows); }

BumpSums IntegratedObjective::sums(const double* theta, Slots slots) const {
  return {*model_, theta, slots, kernel_, no_nodes_, no_map_};
}

// Moves a row to x − e, or for the self term to e′ − e. Both terms see the same e, so that their
// simulation errors partly cancel.
BumpSums::Walk IntegratedObjective::noisy(Slots slots, random::Key key) const {
  BumpSums::Walk how;

  how.move = [this, slots, key](Index first, Index count, double* values) {
    thread_local models::Batch batch;
    thread_local NoisyDraws::Workspace work;
    batch.count = count;
    batch.copies = 1;
    batch.rows.resize(count);
    for (Index i = 0; i < count; ++i) batch.rows[i] = std::min(first + i, n_rows() - 1);
    for (Index draw = 0; draw < (slots == Slots::pairs ? 2 : 1); ++draw) {
      batch.values.assign(model_->dim() * count, 0.0);
      noise_->add(key.fold(first + draw), 1, batch, work);
      for (Index j = 0; j < model_->dim(); ++j) {
        simd::active().fit->add_scaled(draw == 0 ? -1 : 1, &batch.values[j * count], count,
                                       values + j * kBumpRows);
      }
    }
  };
  return how;
}

std::vector<double> IntegratedObjective::evaluate(const double* theta) const {
  std::vector<double> terms;
  for (const Slots slots : {Slots::pairs, Slots::components}) {
    const BumpSums bumps = sums(theta, slots);
    Eigen::VectorXd term = Eigen::VectorXd::Zero(1 + n_params());
    for (Index pass = 0; pass < passes_; ++pass) {
      term += bumps.mean(*rows_, noisy(slots, key_.fold(kFixed).fold(pass))) / passes_;
    }
    terms.insert(terms.end(), term.begin(), term.end());
  }
  return terms;
}

void IntegratedObjective::row_terms(const double* theta, double* out) const {
  std::fill_n(out, n_rows() * 2 * (1 + n_params()), 0.0);
  for (const Slots slots : {Slots::pairs, Slots::components}) {
    const BumpSums bumps = sums(theta, slots);
    for (Index pass = 0; pass < passes_; ++pass) {
      bumps.add_row_terms(*rows_, noisy(slots, key_.fold(kFixed).fold(pass)), 1.0 / passes_, out);
    }
  }
}

std::vector<double> IntegratedObjective::step(const double* theta, double inlier_fraction,
                                              Index index) const {
  const auto term = [&](Slots slots) -> Eigen::VectorXd {
    BumpSums::Walk how = noisy(slots, key_.fold(kSteps).fold(index));
    how.stride = steps_per_epoch();  // a minibatch spans the data, however they are sorted
    how.first_block = index % how.stride;
    return sums(theta, slots).mean(*rows_, how) * how.stride;
  };
  const Eigen::VectorXd self = term(Slots::pairs);
  const Eigen::VectorXd cross = term(Slots::components);
  std::vector<double> terms{self[0], cross[0]};
  for (Index j = 1; j <= n_params(); ++j) {
    terms.push_back(inlier_fraction * (inlier_fraction * self[j] - 2 * cross[j]));
  }
  return terms;
}

}  // namespace mmdkit::fit
