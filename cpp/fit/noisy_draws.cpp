#include "fit/noisy_draws.hpp"

#include <algorithm>
#include <cmath>
#include <stdexcept>
#include <utility>

#include "random/generator.hpp"
#include "simd/fit_ops.hpp"

namespace mmdkit::fit {

NoisyDraws::NoisyDraws(std::shared_ptr<const noise::Sampler> sampler, std::vector<double> map,
                       std::vector<Index> pool, std::vector<double> skews)
    : sampler_(std::move(sampler)),
      map_(std::move(map)),
      pool_(std::move(pool)),
      skews_(std::move(skews)) {}

void NoisyDraws::check(Index n_rows, Index dim) const {
  bool valid = sampler_->dim() == dim && std::ssize(map_) == dim * dim &&
               (sampler_->rows() == 1 || sampler_->rows() == n_rows) &&
               (skews_.empty() || std::ssize(skews_) == n_rows * dim);
  for (const Index row : pool_) valid = valid && row >= 0 && row < n_rows;
  if (!valid) throw std::invalid_argument("the noise does not match the data");
}

bool NoisyDraws::conditional() const {
  return pool_.empty() && (sampler_->rows() > 1 || !skews_.empty());
}

void NoisyDraws::add(random::Key key, Index run, models::Batch& batch, Workspace& work) const {
  const Index dim = sampler_->dim();
  const Index count = batch.count;
  const Index runs = batch.copies / run;
  const Index choices = std::ssize(pool_);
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
  for (Index i = 0; !skews_.empty() && i < runs * count; ++i) {
    const Index row = pool_.empty() ? batch.rows[i % count] : work.picks[i];
    for (Index j = 0; j < dim; ++j) {
      const double skew = skews_[row * dim + j];
      if (skew == 0) continue;
      // Each side's chance is in proportion to its length.
      double& error = work.shared[j * runs * count + i];
      error = std::abs(error) * (2 * generator.uniform() < 1 + skew ? -1 - skew : 1 - skew);
    }
  }

  const Index size = batch.copies * count;
  if (run == 1) work.errors.swap(work.shared);
  work.errors.resize(dim * size);
  for (Index copy = 0; run > 1 && copy < dim * batch.copies; ++copy) {
    std::copy_n(&work.shared[copy / run * count], count, &work.errors[copy * count]);
  }
  for (Index e = 0; e < dim * dim; ++e) {
    if (map_[e] == 0) continue;
    simd::active().fit->add_scaled(map_[e], &work.errors[e % dim * size], size,
                                   &batch.values[e / dim * size]);
  }
}

}  // namespace mmdkit::fit
