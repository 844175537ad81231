#include "fit/integrated_objective.hpp"

#include <algorithm>
#include <stdexcept>
#include <utility>

#include "parallel/blocks.hpp"

namespace mmdkit::fit {
namespace {

using simd::kBumpRows;

constexpr Index kStepRows = 4096;
constexpr Index kRunBlocks = 4;

enum Stream : std::uint8_t { kFixedStream, kStepStream, kTwinStream };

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
  no_nodes_ = {{1.0}, matrix, RowMatrix::Zero(1, model_->dim())};
  BumpSums::check(*model_, Slots::components, kernel_, no_nodes_, no_map_, *rows_);
  noise_->check(rows_->n_rows(), model_->dim());
  if (passes < 1 || noise_->is_callback()) {
    throw std::invalid_argument("this noise needs the simulated objective");
  }
}

std::shared_ptr<StochasticObjective> IntegratedObjective::twin() const {
  auto copy = std::make_shared<IntegratedObjective>(*this);
  copy->key_ = key_.fold(kTwinStream);
  return copy;
}

Index IntegratedObjective::steps_per_epoch() const { return ceil_div(n_rows(), kStepRows); }

BumpSums IntegratedObjective::sums(const double* theta, Slots slots) const {
  return {*model_, theta, slots, kernel_, no_nodes_, no_map_};
}

// Errors e and then e′ for `count` rows from `first`, as (dim, 2, count).
const std::vector<double>& IntegratedObjective::errors(random::Key key, Index first,
                                                       Index count) const {
  thread_local models::Batch batch;
  thread_local NoisyDraws::Workspace work;
  batch.count = count;
  batch.copies = 2;
  batch.rows.resize(count);
  for (Index i = 0; i < count; ++i) batch.rows[i] = std::min(first + i, n_rows() - 1);
  batch.values.assign(model_->dim() * 2 * count, 0.0);
  noise_->add(key.fold(first), 1, batch, work);
  return batch.values;
}

// Moves a block's rows to x − e, or for the self term from zero to e′ − e. Both terms see the same
// e, so that their simulation errors partly cancel.
void IntegratedObjective::move(Slots slots, const std::vector<double>& errors, Index count,
                               double* values) const {
  const auto add_scaled = simd::active().fit->add_scaled;
  for (Index j = 0; j < model_->dim(); ++j) {
    add_scaled(-1, &errors[2 * j * count], count, values + j * kBumpRows);
    if (slots == Slots::pairs)
      add_scaled(1, &errors[(2 * j + 1) * count], count, values + j * kBumpRows);
  }
}

BumpSums::Walk IntegratedObjective::noisy(Slots slots, random::Key key) const {
  BumpSums::Walk how;
  how.move = [this, slots, key](Index first, Index count, double* values) {
    move(slots, errors(key, first, count), count, values);
  };
  return how;
}

Eigen::MatrixX2d IntegratedObjective::terms(const double* theta, random::Key key, Index first_block,
                                            Index stride) const {
  const BumpSums self = sums(theta, Slots::pairs);
  const BumpSums cross = sums(theta, Slots::components);
  Eigen::MatrixX2d out(1 + n_params(), 2);
  if (!cross.can_share(*rows_)) {
    for (const Slots slots : {Slots::pairs, Slots::components}) {
      BumpSums::Walk how = noisy(slots, key);
      how.first_block = first_block;
      how.stride = stride;
      out.col(slots == Slots::pairs ? 0 : 1) =
          (slots == Slots::pairs ? self : cross).mean(*rows_, how);
    }
    return out;
  }

  const SharedBumps pairs = self.shared(*rows_);
  const SharedBumps components = cross.shared(*rows_);
  const Index d = model_->dim();
  const Index n_blocks = ceil_div(ceil_div(n_rows(), kBumpRows) - first_block, stride);
  const auto add_run = [&](Index run, int, double* partial) {
    std::vector<double> values(d * kBumpRows);
    for (Index b = run * kRunBlocks; b < std::min((run + 1) * kRunBlocks, n_blocks); ++b) {
      const Index first = (first_block + b * stride) * kBumpRows;
      const Index count = padded(std::min(kBumpRows, n_rows() - first));
      const double* block = rows_->block(first / kBumpRows);
      const std::vector<double>& drawn = errors(key, first, count);
      std::fill(values.begin(), values.end(), 0.0);
      move(Slots::pairs, drawn, count, values.data());
      pairs.add_moments(values.data(), block, count, partial);
      std::copy_n(block + kBumpRows, values.size(), values.begin());
      move(Slots::components, drawn, count, values.data());
      components.add_moments(values.data(), block, count, partial + pairs.n_moments());
    }
  };
  const Index width = pairs.n_moments() + components.n_moments();
  const double cost = n_blocks * kBumpRows * (0.5 * width + 20.0 * d);
  const auto moments = parallel::sum_blocks(ceil_div(n_blocks, kRunBlocks), width, cost, add_run);
  out.col(0) = self.mean(*rows_, pairs, moments.data());
  out.col(1) = cross.mean(*rows_, components, &moments[pairs.n_moments()]);
  return out;
}

std::vector<double> IntegratedObjective::evaluate(const double* theta) const {
  Eigen::MatrixX2d mean = Eigen::MatrixX2d::Zero(1 + n_params(), 2);
  for (Index pass = 0; pass < passes_; ++pass)
    mean += terms(theta, key_.fold(kFixedStream).fold(pass), 0, 1) / passes_;
  return {mean.data(), mean.data() + mean.size()};
}

void IntegratedObjective::row_terms(const double* theta, double* out) const {
  std::fill_n(out, n_rows() * 2 * (1 + n_params()), 0.0);
  for (const Slots slots : {Slots::pairs, Slots::components}) {
    const BumpSums bumps = sums(theta, slots);
    for (Index pass = 0; pass < passes_; ++pass) {
      bumps.add_row_terms(*rows_, noisy(slots, key_.fold(kFixedStream).fold(pass)), 1.0 / passes_,
                          out);
    }
  }
}

std::vector<double> IntegratedObjective::step(const double* theta, double inlier_fraction,
                                              Index index) const {
  // Every so many blocks, so that a minibatch spans the data however they are sorted.
  const Index stride = steps_per_epoch();
  const Eigen::MatrixX2d found =
      stride * terms(theta, key_.fold(kStepStream).fold(index), index % stride, stride);
  std::vector<double> out{found(0, 0), found(0, 1)};
  for (Index j = 1; j <= n_params(); ++j) {
    out.push_back(inlier_fraction * (inlier_fraction * found(j, 0) - 2 * found(j, 1)));
  }
  return out;
}

}  // namespace mmdkit::fit
