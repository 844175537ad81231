// A model whose draws come from a Python function, called once a batch:
//
//   draw(theta, seed, rows, runs) -> (values, slopes)
//
// It makes `runs` draws for each of the lanes' `rows`, and says how they depend on θ in one of
// three ways, with n = runs · len(rows):
//
//   kPathwise  values (dim, n), and slopes (n_params, dim, n): their derivatives.
//   kScore     values (dim, n), and slopes (n_params, n): those of their log densities.
//   kSecant    values (dim, 1 + 2 n_params, n), drawn at θ and then a step above and below it in
//              each parameter, and slopes (n_params): one over the distance between the two.
#pragma once

#include <algorithm>
#include <utility>

#include "bindings/common.hpp"
#include "models/model.hpp"

namespace mmdkit::bindings {

class CallbackModel final : public models::Model {
 public:
  enum Gradient : std::uint8_t { kPathwise, kScore, kSecant };

  CallbackModel(py::function draw, Index dim, Index n_params, Index conditional_rows, int gradient)
      : draw_(std::move(draw)),
        dim_(dim),
        n_params_(n_params),
        rows_(conditional_rows),
        gradient_(gradient) {
    require(dim > 0 && dim <= 4096 && n_params >= 0 && n_params <= 4096 && rows_ >= 0 &&
                gradient >= kPathwise && gradient <= kSecant,
            "no such callback model");
  }

  [[nodiscard]] Index dim() const override { return dim_; }
  [[nodiscard]] Index n_params() const override { return n_params_; }
  [[nodiscard]] Index strata() const override {
    return gradient_ == kSecant ? 1 + 2 * n_params_ : 1;
  }
  [[nodiscard]] Index conditional_rows() const override { return rows_; }
  [[nodiscard]] bool is_callback() const override { return true; }

  void draw(const double* theta, models::Batch& batch) const override {
    const py::gil_scoped_acquire gil;
    const Index count = batch.count;
    const Index runs = batch.copies / strata();
    const auto [values, slopes] =
        draw_(Array(n_params_, theta), batch.key.k0, IndexArray(count, batch.rows.data()), runs)
            .cast<std::pair<Array, Array>>();
    const Index size = batch.copies * count;
    const Index each = gradient_ == kPathwise ? dim_ * size : gradient_ == kScore ? size : 1;
    require(values.size() == dim_ * size && slopes.size() == n_params_ * each,
            "the model's callback returned arrays of the wrong size");
    batch.state = to_vector(slopes);
    const double* from = values.data();
    for (Index block = 0; block < dim_ * batch.copies; ++block, from += count) {
      const Index copy = block % runs * strata() + block / runs % strata();
      std::copy_n(from, count, &batch.values[block / batch.copies * size + copy * count]);
    }
    for (Index copy = 0; copy < batch.copies; ++copy) {
      batch.weights[copy] = (copy % strata() == 0 ? 2.0 : 2 * kProbeWeight) / runs;
    }
  }

  void backward(const double* /*theta*/, const models::Batch& batch, const double* pull,
                const double* share, double* out) const override {
    const Index count = batch.count;
    std::fill_n(out, n_params_ * count, 0.0);
    const double* factors = gradient_ == kPathwise ? pull : share;
    const Index blocks = (gradient_ == kPathwise ? dim_ : 1) * batch.copies;
    for (Index j = 0; j < n_params_; ++j, out += count) {
      for (Index block = 0; block < blocks; block += strata()) {
        if (gradient_ == kSecant) {
          const double* above = share + (block + 1 + 2 * j) * count;
          const double factor = batch.state[j] / kProbeWeight;
          for (Index i = 0; i < count; ++i) out[i] += factor * (above[i] - above[count + i]);
        } else {
          const double* slopes = &batch.state[(j * blocks + block) * count];
          for (Index i = 0; i < count; ++i) out[i] += factors[block * count + i] * slopes[i];
        }
      }
    }
  }

 private:
  // Draws beside θ weigh too little to change the objective, but their shares still measure it.
  static constexpr double kProbeWeight = 1e-20;

  py::function draw_;
  Index dim_;
  Index n_params_;
  Index rows_;
  int gradient_;
};

}  // namespace mmdkit::bindings
