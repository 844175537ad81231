// A model draws latent values and carries gradients back through its draws. It never sees the
// kernel or the noise. Parameters are unconstrained.
#pragma once

#include <vector>

#include "random/key.hpp"
#include "simd/table.hpp"

namespace mmdkit::models {

// `copies` draws in each of `count` lanes. The first and second half of a lane's draws must be
// independent sets; within a set they may be stratified and weighted.
struct Batch {
  random::Key key;              // one key gives common random numbers at every θ
  Index count;                  // a multiple of kPad
  Index copies;                 // a multiple of 2 · Model::strata()
  std::vector<Index> rows;      // (count): the data row that a conditional model draws for
  std::vector<double> values;   // (dim, copies, count), sized by the caller
  std::vector<double> weights;  // (copies); each set's add up to one, and are equal on entry
  std::vector<double> state;    // whatever `draw` leaves for `backward`
};

class Model {
 public:
  virtual ~Model() = default;

  [[nodiscard]] virtual Index dim() const = 0;
  [[nodiscard]] virtual Index n_params() const = 0;
  // The draws of a set come in runs of this length, and those of a run share one measurement error.
  [[nodiscard]] virtual Index strata() const { return 1; }
  // The number of rows that a model with covariates describes; zero if all rows are alike.
  [[nodiscard]] virtual Index conditional_rows() const { return 0; }
  // True if `draw` enters Python: call it on the calling thread, in large batches.
  [[nodiscard]] virtual bool is_callback() const { return false; }

  virtual void draw(const double* theta, Batch& batch) const = 0;

  // Writes each lane's gradient in θ to `out`, (n_params, count). `pull`, (dim, copies, count), is
  // the gradient in each draw. `share`, (copies, count), is the gradient in the log of each draw's
  // weight or probability, which a score-function gradient multiplies.
  virtual void backward(const double* theta, const Batch& batch, const double* pull,
                        const double* share, double* out) const = 0;
};

}  // namespace mmdkit::models
