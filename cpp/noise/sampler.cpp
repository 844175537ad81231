#include "noise/sampler.hpp"

#include <algorithm>
#include <stdexcept>
#include <utility>

namespace mmdkit::noise {

Sampler::Sampler(std::vector<LawPointer> laws, std::vector<double> bars, Index dim, bool correlated)
    : laws_(std::move(laws)),
      bars_(std::move(bars)),
      dim_(dim),
      width_(correlated ? dim * dim : dim),
      correlated_(correlated) {
  if (dim < 1 || bars_.empty() || std::ssize(bars_) % width_ != 0) {
    throw std::invalid_argument("error bars do not match the number of columns");
  }
  if ((laws_.size() != 1 && std::ssize(laws_) != dim) ||
      std::find(laws_.begin(), laws_.end(), nullptr) != laws_.end()) {
    throw std::invalid_argument("noise needs one law, or one for each column");
  }
  rows_ = std::ssize(bars_) / width_;
}

bool Sampler::is_callback() const {
  return std::any_of(laws_.begin(), laws_.end(),
                     [](const auto& law) { return law->is_callback(); });
}

void Sampler::standard_draws(random::Key key, Index n, double* out) const {
  if (laws_.size() > 1) {
    for (Index j = 0; j < dim_; ++j) laws_[j]->fill(key.fold(j), out + j * n, n);
  } else if (correlated_) {
    laws_[0]->fill_vectors(key, out, dim_, n);
  } else {
    laws_[0]->fill(key, out, dim_ * n);
  }
}

void Sampler::draw(random::Key key, const Index* rows, Index count, Index copies,
                   double* out) const {
  const Index n = copies * count;
  std::vector<double> mixed(correlated_ ? dim_ * n : 0);
  standard_draws(key, n, correlated_ ? mixed.data() : out);
  if (correlated_) std::fill_n(out, dim_ * n, 0.0);

  thread_local std::vector<double> factor;
  factor.resize(count);
  for (Index entry = 0; entry < width_; ++entry) {
    for (Index i = 0; i < count; ++i)
      factor[i] = bars_[(rows_ == 1 ? 0 : rows[i]) * width_ + entry];
    for (Index copy = 0; copy < copies; ++copy) {
      if (correlated_) {
        double* to = out + entry / dim_ * n + copy * count;
        const double* from = mixed.data() + entry % dim_ * n + copy * count;
        for (Index i = 0; i < count; ++i) to[i] += factor[i] * from[i];
      } else {
        double* to = out + entry * n + copy * count;
        for (Index i = 0; i < count; ++i) to[i] *= factor[i];
      }
    }
  }
}

}  // namespace mmdkit::noise
