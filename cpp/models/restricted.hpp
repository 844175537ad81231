// Another model with some of its parameters held fixed.
#pragma once

#include <algorithm>
#include <memory>
#include <stdexcept>
#include <utility>

#include "models/model.hpp"

namespace mmdkit::models {

class Restricted final : public Model {
 public:
  // θ replaces the entries `free` of `values`, which holds all of the model's parameters.
  Restricted(std::shared_ptr<const Model> model, std::vector<double> values,
             std::vector<Index> free)
      : model_(std::move(model)), values_(std::move(values)), free_(std::move(free)) {
    bool valid = std::ssize(values_) == model_->n_params();
    for (const Index j : free_) valid = valid && j >= 0 && j < model_->n_params();
    if (!valid) throw std::invalid_argument("the parameters do not match the model");
  }

  [[nodiscard]] Index dim() const override { return model_->dim(); }
  [[nodiscard]] Index n_params() const override { return std::ssize(free_); }
  [[nodiscard]] Index strata() const override { return model_->strata(); }
  [[nodiscard]] Index conditional_rows() const override { return model_->conditional_rows(); }
  [[nodiscard]] bool is_callback() const override { return model_->is_callback(); }

  void draw(const double* theta, Batch& batch) const override {
    model_->draw(whole(theta).data(), batch);
  }

  void backward(const double* theta, const Batch& batch, const double* pull, const double* share,
                double* out) const override {
    std::vector<double> gradient(values_.size() * batch.count);
    model_->backward(whole(theta).data(), batch, pull, share, gradient.data());
    for (const Index j : free_) out = std::copy_n(&gradient[j * batch.count], batch.count, out);
  }

 private:
  [[nodiscard]] std::vector<double> whole(const double* theta) const {
    std::vector<double> all = values_;
    for (const Index j : free_) all[j] = *theta++;
    return all;
  }

  std::shared_ptr<const Model> model_;
  std::vector<double> values_;
  std::vector<Index> free_;
};

}  // namespace mmdkit::models
