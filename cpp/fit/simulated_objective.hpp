// The objective of any model, kernel and noise, estimated from draws.
//
// Rows are visited in a fixed random order. Each lane takes one row, or several where all rows
// share one law, and gets two independent sets of draws: pairs across the sets estimate S, and
// pairs of a draw and a row estimate C.
#pragma once

#include <functional>
#include <memory>

#include "fit/noisy_draws.hpp"
#include "fit/objective.hpp"
#include "kernel/kernel.hpp"

namespace mmdkit::fit {

class SimulatedObjective final : public StochasticObjective {
 public:
  // `values` is (n, dim) and `weights` (n); `noise` may be null. `evaluate` makes at least
  // `total_draws` runs of draws, and `row_terms` at least `row_draws` for each row.
  SimulatedObjective(std::shared_ptr<const models::Model> model, Kernel kernel,
                     std::vector<double> values, std::vector<double> weights,
                     std::shared_ptr<const NoisyDraws> noise, std::uint64_t seed, Index total_draws,
                     Index row_draws);

  [[nodiscard]] Index n_params() const override { return model_->n_params(); }
  [[nodiscard]] Index n_rows() const override { return std::ssize(weights_); }
  [[nodiscard]] std::vector<double> evaluate(const double* theta) const override;
  void row_terms(const double* theta, double* out) const override;
  [[nodiscard]] Index steps_per_epoch() const override { return steps_per_epoch_; }
  [[nodiscard]] std::vector<double> step(const double* theta, double inlier_fraction,
                                         Index index) const override;
  [[nodiscard]] std::shared_ptr<StochasticObjective> twin() const override;

 private:
  // Slots [begin, end) of the endlessly repeated row order, `targets` to a lane.
  struct Span {
    Index begin;
    Index end;
    Index targets;
    bool weighted;
  };
  struct Lanes;

  void draw(const double* theta, random::Key key, Span span, Lanes& lanes) const;
  void differentiate(const double* theta, double self_factor, double cross_factor,
                     Lanes& lanes) const;
  // Draws for each block of the span, and sums what `visit` adds to its `width` numbers.
  std::vector<double> sum_lanes(const double* theta, random::Key key, Span span, Index width,
                                const std::function<void(Lanes&, Span, double*)>& visit) const;

  std::shared_ptr<const models::Model> model_;
  Kernel kernel_;
  std::vector<double> values_;
  std::vector<double> weights_;  // of mean one
  std::shared_ptr<const NoisyDraws> noise_;
  random::Key key_;
  Index total_draws_;
  Index row_draws_;
  std::vector<Index> order_;
  bool callback_;
  Index copies_;
  Index targets_;
  Index epoch_slots_;
  Index steps_per_epoch_;
};

}  // namespace mmdkit::fit
