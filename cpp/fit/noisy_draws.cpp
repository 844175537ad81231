#include "fit/noisy_draws.hpp"

#include <algorithm>
#include <stdexcept>
#include <utility>

#include "random/generator.hpp"
#include "simd/fit_ops.hpp"

namespace mmdkit::fit {

NoisyDraws::NoisyDraws(std::shared_ptr<const noise::Sampler> sampler, std::vector<double> map,
                       std::vector<Index> pool, std::vector<Trend> trends)
    : sampler_(std::move(sampler)),
      map_(std::move(map)),

      pool_(std::move(pool)),
      trends_(std::move(trends)) {}

void NoisyDraws::check(Index n_rows, Index dim) const {
  bool valid = sampler_->dim() == dim && std::ssize(map_) == dim * dim &&
               (sampler_->rows() == 1 || sampler_->rows() == n_rows) &&
               (pool_.empty() || trends_.empty());
  for (const Index row : pool_) valid = valid && row >= 0 && row < n_rows;
  for (const Trend& trend : trends_) {
    valid = valid && trend.column >= 0 && trend.column < dim && std::ssize(trend.source) == dim &&
            std::ssize(trend.offsets) == n_rows && !trend.residuals.empty() &&
            trend.residuals.size() == trends_[0].residuals.size() && trend.knots.size() > 1 &&
            trend.factors.size() == trend.knots.size();
  }
  if (!valid) throw std::invalid_argument("the noise does not match the data");
}

bool NoisyDraws::conditional() const {
  return !trends_.empty() || (pool_.empty() && sampler_->rows() > 1);
}

void NoisyDraws::apply_trend(Index index, Index run, const models::Batch& batch,
                             Workspace& work) const {
  const Trend& trend = trends_[index];
  const Index size = batch.copies * batch.count;
  const std::vector<double>& knots = trend.knots;
  for (Index i = 0; i < size; ++i) {
    double value = -trend.offsets[batch.rows[i % batch.count]];
    for (Index j = 0; j < sampler_->dim(); ++j)
      value += trend.source[j] * batch.values[j * size + i];
    const double inside = std::min(std::max(value, knots.front()), knots.back());
    const Index knot =
        std::upper_bound(knots.begin() + 1, knots.end() - 1, inside) - knots.begin() - 1;
    const double slope =
        (trend.factors[knot + 1] - trend.factors[knot]) / (knots[knot + 1] - knots[knot]);
    double& error = work.errors[trend.column * size + i];
    error *= trend.residuals[work.picks[i / (run * batch.count) * batch.count + i % batch.count]];
    work.slopes[index * size + i] = value == inside ? error * slope : 0;
    error *= trend.factors[knot] + (inside - knots[knot]) * slope;
  }
}

void NoisyDraws::add(random::Key key, Index run, models::Batch& batch, Workspace& work) const {
  const Index dim = sampler_->dim();
  const Index count = batch.count;
  const Index runs = batch.copies / run;
  const Index choices = trends_.empty() ? std::ssize(pool_) : std::ssize(trends_[0].residuals);
  random::Generator generator(key.fold(0));
  work.picks.resize(choices > 0 ? runs * count : 0);
  for (Index& pick : work.picks) pick = generator.below(choices);
  work.shared.resize(dim * runs * count);
  if (pool_.empty()) {
    sampler_->draw(key.fold(1), batch.rows.data(), count, runs, work.shared.data());
  } else {
    for (Index& pick : work.picks) pick = pool_[pick];
    sampler_->draw(key.fold(1), work.picks.data(), runs * count, 1, work.shared.data());
  }

  const Index size = batch.copies * count;
  if (run == 1) work.errors.swap(work.shared);
  work.errors.resize(dim * size);
  for (Index copy = 0; run > 1 && copy < dim * batch.copies; ++copy) {
    std::copy_n(&work.shared[copy / run * count], count, &work.errors[copy * count]);
  }
  work.slopes.resize(trends_.size() * size);
  for (Index index = 0; index < std::ssize(trends_); ++index) apply_trend(index, run, batch, work);
  for (Index e = 0; e < dim * dim; ++e) {
    if (map_[e] == 0) continue;
    simd::active().fit->add_scaled(map_[e], &work.errors[e % dim * size], size,
                                   &batch.values[e / dim * size]);
  }
}

void NoisyDraws::backward(const Workspace& work, double* pull) const {
  if (trends_.empty()) return;
  const simd::FitOps& ops = *simd::active().fit;
  const Index dim = sampler_->dim();
  const Index size = std::ssize(work.errors) / dim;
  std::vector<double> in_source(trends_.size() * size);
  std::vector<double> in_error;
  for (Index t = 0; t < std::ssize(trends_); ++t) {
    in_error.assign(size, 0.0);
    for (Index j = 0; j < dim; ++j) {
      ops.add_scaled(map_[j * dim + trends_[t].column], pull + j * size, size, in_error.data());
    }
    ops.add_product(1, in_error.data(), &work.slopes[t * size], size, &in_source[t * size]);
  }
  for (Index t = 0; t < std::ssize(trends_); ++t) {
    for (Index j = 0; j < dim; ++j) {
      ops.add_scaled(trends_[t].source[j], &in_source[t * size], size, pull + j * size);
    }
  }
}

}  // namespace mmdkit::fit
