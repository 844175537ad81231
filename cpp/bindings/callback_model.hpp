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
#include "random/generator.hpp"
#include "simd/fit_ops.hpp"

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
    const Pool pool = plan_pool(batch);
    IndexArray rows(rows_ == 0 ? pool.size : count);
    for (Index i = 0; i < rows.size(); ++i) rows.mutable_data()[i] = batch.rows[i % count];
    const auto [values, slopes] =
        draw_(Array(n_params_, theta), batch.key.k0, rows, pool.size / rows.size())
            .cast<std::pair<Array, Array>>();
    require(values.size() == dim_ * strata() * pool.size &&
                slopes.size() == n_params_ * (gradient_ == kSecant ? 1 : fields() * pool.size),
            "the model's callback returned arrays of the wrong size");
    batch.state = to_vector(slopes);
    const Index runs = batch.copies / strata();
    for (Index copy = 0; copy < batch.copies; ++copy) {
      batch.weights[copy] = (copy % strata() == 0 ? 2.0 : 2 * kProbeWeight) / runs;
    }
    for (const Window& window : pool.windows) {
      for (Index block = 0; block < dim_ * strata(); ++block) {
        const Index copy =
            block / strata() * batch.copies + window.run * strata() + block % strata();
        std::copy_n(values.data() + block * pool.size + window.start, window.length,
                    &batch.values[copy * count + window.lane]);
      }
    }
  }

  void backward(const double* /*theta*/, const models::Batch& batch, const double* pull,
                const double* share, double* out) const override {
    const simd::FitOps& ops = *simd::active().fit;
    const Index count = batch.count;
    const Pool pool = plan_pool(batch);
    const double* factors = gradient_ == kPathwise ? pull : share;
    std::fill_n(out, n_params_ * count, 0.0);
    for (const auto& [run, lane, start, length] : pool.windows) {
      for (Index j = 0; j < n_params_; ++j) {
        double* to = out + j * count + lane;
        if (gradient_ == kSecant) {
          const double* above = share + (run * strata() + 1 + 2 * j) * count + lane;
          ops.add_scaled(batch.state[j] / kProbeWeight, above, length, to);
          ops.add_scaled(-batch.state[j] / kProbeWeight, above + count, length, to);
          continue;
        }
        for (Index f = 0; f < fields(); ++f) {
          ops.add_product(1, factors + (f * batch.copies + run) * count + lane,
                          &batch.state[(j * fields() + f) * pool.size + start], length, to);
        }
      }
    }
  }

 private:
  // One run of `length` lanes, from `lane` on, takes the callback's draws from `start` on.
  struct Window {
    Index run;
    Index lane;
    Index start;
    Index length;
  };
  struct Pool {
    Index size;
    std::vector<Window> windows;
  };

  // Draws from Python cost far more than kernel values, so without covariates several lanes share
  // each one. A lane's two sets come from different halves of the pool, and stay independent.
  [[nodiscard]] Pool plan_pool(const models::Batch& batch) const {
    constexpr Index kWindow = 128;
    const Index runs = batch.copies / strata();
    const Index half = std::max<Index>(runs * batch.count / 16, 8 * kWindow);
    Pool pool{rows_ == 0 ? 2 * half : runs * batch.count, {}};
    random::Generator generator(batch.key.fold(0));
    for (Index lane = 0; lane < batch.count; lane += kWindow) {
      for (Index run = 0; run < runs; ++run) {
        const Index start = rows_ == 0 ? 2 * run / runs * half + generator.below(half - kWindow + 1)
                                       : run * batch.count + lane;
        pool.windows.push_back({run, lane, start, std::min(kWindow, batch.count - lane)});
      }
    }
    return pool;
  }

  [[nodiscard]] Index fields() const { return gradient_ == kPathwise ? dim_ : 1; }

  // Draws beside θ weigh too little to change the objective, but their shares still measure it.
  static constexpr double kProbeWeight = 1e-20;

  py::function draw_;
  Index dim_;
  Index n_params_;
  Index rows_;
  int gradient_;
};

}  // namespace mmdkit::bindings
