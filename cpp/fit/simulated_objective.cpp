#include "fit/simulated_objective.hpp"

#include <algorithm>
#include <numeric>
#include <stdexcept>
#include <utility>

#include "parallel/blocks.hpp"
#include "random/generator.hpp"
#include "simd/fit_ops.hpp"

namespace mmdkit::fit {
namespace {

constexpr Index kSetSize = 4;
constexpr Index kStepLanes = 1024;  // of sets that size
// Where all rows share one law, a lane takes twice as many rows as a set has draws. Most noise in
// a weakly determined direction comes from the choice of pairs, which larger sets average out.
constexpr Index kSharedSetSize = 16;
constexpr Index kNativeDraws = 512;  // a block's draws stay in the first-level cache
constexpr Index kCallbackDraws = 65536;

enum Purpose : std::uint8_t { kOrder, kEvaluate, kRows, kSteps, kTwin };

double total(const double* values, Index count) { return std::reduce(values, values + count); }

}  // namespace

struct SimulatedObjective::Lanes {
  models::Batch batch;
  NoisyDraws::Workspace noise;
  Index n_targets;
  std::vector<double> targets, target_weights, self, cross, pull, share, gradient;

  void add_gradient_to(double* out) const {
    for (Index j = 0; j * batch.count < std::ssize(gradient); ++j) {
      out[j] += total(&gradient[j * batch.count], batch.count);
    }
  }
};

SimulatedObjective::SimulatedObjective(std::shared_ptr<const models::Model> model, Kernel kernel,
                                       std::vector<double> values, std::vector<double> weights,
                                       std::shared_ptr<const NoisyDraws> noise, std::uint64_t seed,
                                       Index total_draws, Index row_draws)
    : model_(std::move(model)),
      kernel_(std::move(kernel)),
      values_(std::move(values)),
      weights_(std::move(weights)),
      noise_(std::move(noise)),
      key_{seed},
      total_draws_(total_draws),
      row_draws_(row_draws),
      order_(weights_.size()),
      callback_(model_->is_callback() || (noise_ && noise_->is_callback())) {
  const Index n = std::ssize(weights_);
  const Index conditional_rows = model_->conditional_rows();
  if (n == 0 || kernel_.dim != model_->dim() || std::ssize(values_) != n * kernel_.dim ||
      (conditional_rows != 0 && conditional_rows != n) || std::min(total_draws, row_draws) < 1 ||
      total_draws > (Index{1} << 40) || row_draws > (Index{1} << 20)) {
    throw std::invalid_argument("the model, kernel, data and numbers of draws do not match");
  }
  if (noise_) noise_->check(n, kernel_.dim);
  const double mean_weight = total(weights_.data(), n) / n;
  for (double& weight : weights_) weight /= mean_weight;
  std::iota(order_.begin(), order_.end(), 0);
  random::Generator(key_.fold(kOrder)).shuffle(order_.data(), n);

  const bool conditional = conditional_rows != 0 || (noise_ && noise_->conditional());
  const Index set_size = conditional ? kSetSize : kSharedSetSize;
  copies_ = 2 * model_->strata() * std::max<Index>(set_size / model_->strata(), 1);
  targets_ = conditional ? 1 : 2 * set_size;
  const Index step_slots = kStepLanes * kSetSize / set_size * targets_;
  epoch_slots_ = n * std::max<Index>(step_slots / n, 1);
  steps_per_epoch_ = ceil_div(epoch_slots_, step_slots);
}

std::shared_ptr<StochasticObjective> SimulatedObjective::twin() const {
  auto copy = std::make_shared<SimulatedObjective>(*this);
  copy->key_ = key_.fold(kTwin);
  return copy;
}

void SimulatedObjective::draw(const double* theta, random::Key key, Span span, Lanes& lanes) const {
  const Index dim = kernel_.dim;
  const Index count = padded(ceil_div(span.end - span.begin, span.targets));
  const Index n_slots = span.targets * count;
  models::Batch& batch = lanes.batch;
  batch.key = key.fold(0);
  batch.count = count;
  batch.copies = copies_;
  batch.rows.resize(count);
  batch.values.resize(dim * copies_ * count);
  batch.weights.assign(copies_, 2.0 / copies_);
  lanes.n_targets = span.targets;
  lanes.targets.resize(dim * n_slots);
  lanes.target_weights.resize(n_slots);
  Index position = span.begin % n_rows();
  for (Index slot = 0; slot < n_slots; ++slot) {
    const Index row = order_[position];
    if (++position == n_rows()) position = 0;
    if (slot < count) batch.rows[slot] = row;
    const double weight = span.weighted ? weights_[row] : 1;
    lanes.target_weights[slot] = span.begin + slot < span.end ? weight : 0;
    for (Index j = 0; j < dim; ++j) lanes.targets[j * n_slots + slot] = values_[row * dim + j];
  }
  model_->draw(theta, batch);
  if (noise_) noise_->add(key.fold(1), model_->strata(), batch, lanes.noise);
}

void SimulatedObjective::differentiate(const double* theta, double self_factor, double cross_factor,
                                       Lanes& lanes) const {
  const models::Batch& batch = lanes.batch;
  lanes.self.resize(batch.count);
  lanes.cross.resize(batch.count);
  lanes.pull.resize(batch.values.size());
  lanes.share.resize(copies_ * batch.count);
  lanes.gradient.resize(n_params() * batch.count);
  simd::active().fit->draw_gradients(
      kernel_,
      {batch.count, copies_ / 2, lanes.n_targets, batch.values.data(), batch.weights.data(),
       lanes.targets.data(), lanes.target_weights.data()},
      {self_factor, cross_factor, lanes.self.data(), lanes.cross.data(), lanes.pull.data(),
       lanes.share.data()});
  model_->backward(theta, batch, lanes.pull.data(), lanes.share.data(), lanes.gradient.data());
}

std::vector<double> SimulatedObjective::sum_lanes(
    const double* theta, random::Key key, Span span, Index width,
    const std::function<void(Lanes&, Span, double*)>& visit) const {
  const Index size =
      padded(ceil_div(callback_ ? kCallbackDraws : kNativeDraws, copies_)) * span.targets;
  const Index n_slots = span.end - span.begin;
  const double cost = callback_ ? 0 : 15.0 * n_slots / span.targets * copies_ * kernel_.dim;
  return parallel::sum_blocks(
      ceil_div(n_slots, size), width, cost, [&](Index block, int, double* partial) {
        // A callback may itself run a fit, so it cannot share the thread's buffers.
        thread_local Lanes reused;
        Lanes own;
        Lanes& lanes = callback_ ? own : reused;
        const Index begin = span.begin + block * size;
        const Span part{begin, std::min(begin + size, span.end), span.targets, span.weighted};
        draw(theta, key.fold(block), part, lanes);
        visit(lanes, part, partial);
      });
}

std::vector<double> SimulatedObjective::step(const double* theta, double inlier_fraction,
                                             Index index) const {
  const Index within = index % steps_per_epoch_;
  const Span span{within * epoch_slots_ / steps_per_epoch_,
                  (within + 1) * epoch_slots_ / steps_per_epoch_, targets_, true};
  const auto visit = [&](Lanes& lanes, Span, double* partial) {
    differentiate(theta, inlier_fraction * inlier_fraction, -2 * inlier_fraction, lanes);
    partial[0] += total(lanes.self.data(), lanes.batch.count);
    partial[1] += total(lanes.cross.data(), lanes.batch.count);
    lanes.add_gradient_to(partial + 2);
  };
  auto sums = sum_lanes(theta, key_.fold(kSteps).fold(index), span, 2 + n_params(), visit);
  for (double& sum : sums) sum *= static_cast<double>(steps_per_epoch_) / epoch_slots_;
  return sums;
}

std::vector<double> SimulatedObjective::evaluate(const double* theta) const {
  const Index width = 1 + n_params();
  const Span span{0,
                  padded(ceil_div(total_draws_, copies_ / model_->strata()) * targets_, n_rows()),
                  targets_, true};
  const auto visit = [&](Lanes& lanes, Span, double* partial) {
    for (const bool self : {true, false}) {
      differentiate(theta, self ? 1 : 0, self ? 0 : 1, lanes);
      double* to = partial + (self ? 0 : width);
      to[0] += total((self ? lanes.self : lanes.cross).data(), lanes.batch.count);
      lanes.add_gradient_to(to + 1);
    }
  };
  auto sums = sum_lanes(theta, key_.fold(kEvaluate), span, 2 * width, visit);
  for (double& sum : sums) sum /= span.end;
  return sums;
}

void SimulatedObjective::row_terms(const double* theta, double* out) const {
  const Index width = 1 + n_params();
  const Index passes = ceil_div(row_draws_, copies_ / model_->strata());
  std::fill_n(out, n_rows() * 2 * width, 0.0);
  const auto visit = [&](Lanes& lanes, Span part, double*) {
    for (const bool self : {true, false}) {
      differentiate(theta, self ? 1 : 0, self ? 0 : 1, lanes);
      for (Index i = 0; i < part.end - part.begin; ++i) {
        double* to = out + (2 * lanes.batch.rows[i] + (self ? 0 : 1)) * width;
        to[0] += (self ? lanes.self : lanes.cross)[i] / passes;
        for (Index j = 1; j < width; ++j) {
          to[j] += lanes.gradient[(j - 1) * lanes.batch.count + i] / passes;
        }
      }
    }
  };
  // Threads must not meet a row twice in one sweep. A callback, on one thread, takes all at once.
  const Index per_sweep = callback_ ? passes : 1;
  for (Index pass = 0; pass < passes; pass += per_sweep) {
    sum_lanes(theta, key_.fold(kRows).fold(pass), {0, per_sweep * n_rows(), 1, false}, 0, visit);
  }
}

}  // namespace mmdkit::fit
