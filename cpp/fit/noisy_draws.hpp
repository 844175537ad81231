// Adds measurement error to a batch of latent draws.
#pragma once

#include <memory>
#include <vector>

#include "models/model.hpp"
#include "noise/sampler.hpp"

namespace mmdkit::fit {

class NoisyDraws {
 public:
  // `map`, (dim, dim), takes errors to the model's coordinates. A draw takes its own
  // row's error bar or, if `pool` lists any rows, that of one of them at random. `skews`,
  // (rows, dim) or empty, make errors two-piece: a bar is 1 + skew times as long where the true
  // value is above the measured one, and 1 − skew times where it is below.
  NoisyDraws(std::shared_ptr<const noise::Sampler> sampler, std::vector<double> map,
             std::vector<Index> pool, std::vector<double> skews);

  // Throws unless this can serve data of that shape.
  void check(Index n_rows, Index dim) const;

  // True if a draw's noise depends on the row that it is drawn for.
  [[nodiscard]] bool conditional() const;
  [[nodiscard]] bool is_callback() const { return sampler_->is_callback(); }

  struct Workspace {
    std::vector<Index> picks;
    std::vector<double> shared;  // (dim, runs, count)
    std::vector<double> errors;  // (dim, copies, count)
  };
  // Each `run` consecutive copies share an error.
  void add(random::Key key, Index run, models::Batch& batch, Workspace& work) const;

 private:
  std::shared_ptr<const noise::Sampler> sampler_;
  std::vector<double> map_;
  std::vector<Index> pool_;
  std::vector<double> skews_;
};

}  // namespace mmdkit::fit
