// Adds measurement error to a batch of latent draws, and carries gradients back through it.
#pragma once

#include <memory>
#include <vector>

#include "models/model.hpp"
#include "noise/sampler.hpp"

namespace mmdkit::fit {

// An error bar that follows the latent value v: the column's error is multiplied by a
// piecewise-linear function of sourceᵀv − offsets[row], and by a random residual.
struct Trend {
  Index column;
  std::vector<double> source;     // (dim)
  std::vector<double> offsets;    // (rows)
  std::vector<double> residuals;  // as many for every trend
  std::vector<double> knots;      // increasing
  std::vector<double> factors;    // at the knots; constant beyond them
};

class NoisyDraws {
 public:
  // `map`, (dim, dim), takes errors to the model's coordinates. A draw takes its own
  // row's error bar or, if `pool` lists any rows, that of one of them at random.
  NoisyDraws(std::shared_ptr<const noise::Sampler> sampler, std::vector<double> map,
             std::vector<Index> pool, std::vector<Trend> trends);

  // Throws unless this can serve data of that shape.
  void check(Index n_rows, Index dim) const;

  // True if a draw's noise depends on the row that it is drawn for.
  [[nodiscard]] bool conditional() const;
  [[nodiscard]] bool follows_value() const { return !trends_.empty(); }
  [[nodiscard]] bool is_callback() const { return sampler_->is_callback(); }

  struct Workspace {
    std::vector<Index> picks;
    std::vector<double> shared;  // (dim, runs, count)
    std::vector<double> errors;  // (dim, copies, count)
    std::vector<double> slopes;  // (trends, draws): ∂error/∂(sourceᵀv)
  };
  // Each `run` consecutive copies share an error.
  void add(random::Key key, Index run, models::Batch& batch, Workspace& work) const;
  // Turns a gradient in the noisy draws into one in the latent draws.
  void backward(const Workspace& work, double* pull) const;

 private:
  void apply_trend(Index index, Index run, const models::Batch& batch, Workspace& work) const;

  std::shared_ptr<const noise::Sampler> sampler_;
  std::vector<double> map_;

  std::vector<Index> pool_;
  std::vector<Trend> trends_;
};

}  // namespace mmdkit::fit
