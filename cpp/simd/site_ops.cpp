// A term is a Gaussian law of a row's columns. It absorbs the measured cells one by one, and then
// the sites. One site is absorbed exactly. Several are first made Gaussian, each given all the
// others, by expectation propagation (Minka 2001).
#include "simd/site_ops.hpp"

#include <algorithm>

#include "simd/small_dim.hpp"
#include "simd/tilts.hpp"

namespace mmdkit::simd {
namespace {

constexpr int kMostSweeps = 20;
constexpr double kSettled = 1e-3;         // a sweep's largest move, in sds; the next is far smaller
constexpr double kLeastPivot = 1e-14;     // of a column's own variance: the rest is rounding
constexpr double kLargestExponent = 1e5;  // which no real density reaches
constexpr double kBendStep = 0.2;

template <class Dim>
struct Belief {
  Dim d;
  decltype(scratch<1>(d)) mean = scratch<1>(d);
  decltype(scratch<2>(d)) covariance = scratch<2>(d);
  decltype(scratch<1>(d)) column = scratch<1>(d);
  decltype(scratch<1>(d)) least = scratch<1>(d);

  [[nodiscard]] MMDKIT_INLINE Vec variance(Index j) const {
    return max(covariance[lower(j, j)], least[j]);
  }

  // Takes in a factor on column j whose log Z has this slope and this curvature.
  MMDKIT_INLINE void absorb(Index j, Vec slope, Vec curvature) {
    for (Index i = 0; i < d; ++i) column[i] = covariance[lower(i, j)];
    for (Index i = 0; i < d; ++i) {
      mean[i] += slope * column[i];
      for (Index k = 0; k <= i; ++k) covariance[lower(i, k)] -= curvature * column[i] * column[k];
    }
  }
};

// A site as the Gaussian factor norm · exp(exponent + pull · x − ½ precision · x²), x = u − centre.
// The centre is the tilted mean, about which nothing cancels however narrow the site is.
struct Factor {
  Vec centre;
  Vec pull;
  Vec precision;
  Vec exponent;
  Vec norm;
  Vec mean;  // of the law that it was matched under
  Vec variance;

  [[nodiscard]] MMDKIT_INLINE Vec pull_at(Vec u) const { return pull - precision * (u - centre); }

  [[nodiscard]] MMDKIT_INLINE Tilt tilt(Vec at, Vec spread) const {
    const Vec x = at - centre;
    const Vec shrink = 1.0 / max(1.0 + precision * spread, splat(1e-3));
    return {exponent + shrink * (x * (pull - 0.5 * precision * x) + 0.5 * pull * pull * spread),
            norm * sqrt(shrink), pull_at(at) * shrink, precision * shrink};
  }

  static MMDKIT_INLINE Factor matching(const Tilt& tilt, Vec mean, Vec spread) {
    const Vec growth = 1.0 / max(1.0 - tilt.curvature * spread, splat(kLeastPivot));
    return {mean + tilt.slope * spread,
            tilt.slope,
            tilt.curvature * growth,
            tilt.exponent + 0.5 * tilt.slope * tilt.slope * spread,
            tilt.norm * sqrt(growth),
            mean,
            spread};
  }
};

template <class Dim>
class Evaluator {
 public:
  Evaluator(Dim d, const SiteBlock& block, const GaussianTerm& term)
      : d_(d),
        block_(block),
        term_(term),
        belief_{d},
        trial_{d},
        sites_(block.n_columns),
        factors_(block.n_columns) {}

  MMDKIT_INLINE void run(Index row, double* exponent, double* norm, double* slopes, double* bends) {
    start(row);
    Vec count{};
    for (Index j = 0; j < d_; ++j) {
      Vec measured = splat(1);
      if (j < block_.n_columns) {
        sites_[j] = Site(block_, j, row);
        measured = sites_[j].is(Cell::kMeasured);
        count += sites_[j].active();
      }
      if (sum(measured) == 0) continue;
      const Vec precision = measured / belief_.variance(j);
      const Vec slope = -belief_.mean[j] * precision;
      absorb(j, {0.5 * slope * belief_.mean[j],
                 measured > 0 ? kInverseRoot2Pi * sqrt(precision) : splat(1), slope, precision});
    }
    const bool several = sum(ones_where(count > 1)) > 0;
    if (several) propagate(ones_where(count > 1));
    for (Index j = 0; j < d_ && j < block_.n_columns; ++j) {
      if (sum(sites_[j].active()) == 0) continue;
      const Vec mean = belief_.mean[j];
      const Vec variance = belief_.variance(j);
      if (bends != nullptr) {
        bend(j, several ? factors_[j].mean : mean, several ? factors_[j].variance : variance,
             bends + j * site_bends_size(d_) * kBumpRows + row);
      }
      absorb(j, several ? factors_[j].tilt(mean, variance) : sites_[j].tilt(mean, variance));
    }
    // Only a term that is very far from the row can overflow, or lose its exponent to rounding. It
    // then has no share of it.
    Vec size = magnitude(exponent_) + norm_;
    for (Index i = 0; i < d_; ++i)
      size += magnitude(precision_[lower(i, i)]) + magnitude(gradient_[i]);
    const auto sound = size < 1e200 && norm_ > 0 && exponent_ < kLargestExponent;
    store(exponent + row, sound ? exponent_ : splat(-1e200));
    store(norm + row, sound ? norm_ : Vec{});
    for (Index i = 0; i < d_; ++i) store(slopes + i * kBumpRows + row, gradient_[i]);
    for (Index e = 0; e < triangle(d_); ++e)
      store(slopes + (d_ + e) * kBumpRows + row, precision_[e]);
  }

 private:
  // The law of u, in the columns' own coordinates.
  MMDKIT_INLINE void start(Index row) {
    const double* map = block_.to_columns;
    const auto at = [row](const double* array, Index k) {
      return load(array + k * kBumpRows + row);
    };
    for (Index i = 0; i < d_; ++i) gradient_[i] = term_.mean[i] - at(block_.gaussian.values, i);
    for (Index e = 0; e < triangle(d_); ++e)
      precision_[e] = term_.covariance[e] + at(block_.gaussian.noise, e);
    for (Index i = 0; i < d_; ++i) {
      belief_.mean[i] = Vec{};
      for (Index k = 0; k <= i; ++k) {
        belief_.mean[i] += map[lower(i, k)] * gradient_[k];
        belief_.column[k] = Vec{};
        for (Index l = 0; l <= i; ++l)
          belief_.column[k] += map[lower(i, l)] * precision_[lower(l, k)];
      }
      for (Index j = 0; j <= i; ++j) {
        Vec entry{};
        for (Index k = 0; k <= j; ++k) entry += belief_.column[k] * map[lower(j, k)];
        belief_.covariance[lower(i, j)] = entry;
      }
      belief_.least[i] = kLeastPivot * belief_.covariance[lower(i, i)] + 1e-60;
      for (Index k = 0; k < d_; ++k) reach_[i * d_ + k] = splat(k <= i ? map[lower(i, k)] : 0);
    }
    std::fill_n(gradient_.data(), Index{d_}, Vec{});
    std::fill_n(precision_.data(), triangle(d_), Vec{});
    exponent_ = splat(term_.log_height);
    norm_ = splat(1);
  }

  MMDKIT_INLINE void absorb(Index j, const Tilt& tilt) {
    constexpr Index kSafeProduct = 4;  // so many norms cannot overflow
    exponent_ += tilt.exponent;
    norm_ *= tilt.norm;
    if (d_ > kSafeProduct && j % 2 == 1) {
      exponent_ += log(max(norm_, splat(1e-300)));
      norm_ = splat(1);
    }
    belief_.absorb(j, tilt.slope, tilt.curvature);
    for (Index i = 0; i < d_; ++i) trial_.column[i] = reach_[j * d_ + i];
    for (Index i = 0; i < d_; ++i) {
      const Vec bent = tilt.curvature * trial_.column[i];
      gradient_[i] += tilt.slope * trial_.column[i];
      for (Index k = 0; k <= i; ++k) precision_[lower(i, k)] += bent * trial_.column[k];
      for (Index k = 0; k < d_; ++k) reach_[k * d_ + i] -= bent * belief_.column[k];
    }
  }

  // A row stops once it has settled, so that its result does not depend on its neighbours.
  void propagate(Vec several) {
    trial_ = belief_;
    std::fill(factors_.begin(), factors_.end(), Factor{{}, {}, {}, {}, splat(1), {}, splat(1)});
    Vec open = splat(1);
    for (int sweep = 0; sweep < kMostSweeps && sum(open) > 0; ++sweep) {
      Vec moved{};
      for (Index j = 0; j < d_ && j < block_.n_columns; ++j) {
        const Vec live = open * sites_[j].active();
        if (sum(live) == 0) continue;
        Factor& old = factors_[j];
        const Vec mean = trial_.mean[j];
        const Vec variance = max(trial_.covariance[lower(j, j)], kLeastPivot * trial_.least[j]);
        const Vec others = max(variance / max(1.0 - old.precision * variance, splat(kLeastPivot)),
                               trial_.least[j]);
        const Vec centre = mean - others * old.pull_at(mean);
        const Factor next = Factor::matching(sites_[j].tilt(centre, others), centre, others);
        const Vec added = next.precision - old.precision;
        const Vec shrink = live / max(1.0 + added * variance, splat(kLeastPivot));
        const Vec slope = (next.pull_at(mean) - old.pull_at(mean)) * shrink;
        trial_.absorb(j, slope, added * shrink);
        moved =
            max(moved, magnitude(slope) * sqrt(variance) + magnitude(added * shrink) * variance);
        const auto pick = [&](Vec a, Vec b) { return live > 0 ? a : b; };
        old = {pick(next.centre, old.centre),       pick(next.pull, old.pull),
               pick(next.precision, old.precision), pick(next.exponent, old.exponent),
               pick(next.norm, old.norm),           pick(next.mean, old.mean),
               pick(next.variance, old.variance)};
      }
      open *= several * ones_where(moved > kSettled);
    }
  }

  void bend(Index j, Vec mean, Vec variance, double* out) const {
    const Site& site = sites_[j];
    const Vec step = kBendStep * sqrt(site.reach(variance));
    std::array<Vec, 3> curvatures{};
    for (Index k = 0; k < 3; ++k)
      curvatures[k] = site.tilt(mean + (k - 1.0) * step, variance).curvature;
    for (Index i = 0; i < d_; ++i) store(out + i * kBumpRows, reach_[j * d_ + i]);
    store(out + d_ * kBumpRows, (curvatures[0] - curvatures[2]) / (2.0 * step));
    store(out + (d_ + 1) * kBumpRows,
          (2.0 * curvatures[1] - curvatures[0] - curvatures[2]) / (step * step));
  }

  Dim d_;
  const SiteBlock& block_;
  const GaussianTerm& term_;
  Belief<Dim> belief_;
  Belief<Dim> trial_;
  std::vector<Site> sites_;
  std::vector<Factor> factors_;
  decltype(scratch<2>(d_)) reach_ =
      scratch<2>(d_);  // the derivative of the belief's mean in the term's
  decltype(scratch<1>(d_)) gradient_ = scratch<1>(d_);
  decltype(scratch<2>(d_)) precision_ = scratch<2>(d_);
  Vec exponent_{};
  Vec norm_{};
};

void evaluate(const SiteBlock& block, const GaussianTerm& term, double* exponent, double* norm,
              double* slopes, double* bends) {
  with_dim(block.gaussian.noisy, [&](auto d) {
    Evaluator evaluator(d, block, term);
    for (Index row = 0; row < block.gaussian.count; row += kLanes)
      evaluator.run(row, exponent, norm, slopes, bends);
  });
}

// A row that the term does not reach could overflow, so its slopes are taken as zero.
MMDKIT_INLINE Vec slope_at(const double* slopes, Index k, Index row, Vec share) {
  return share != 0 ? load(slopes + k * kBumpRows + row) : Vec{};
}

void add_sums(Index dim, Index count, const double* slopes, const double* shares,
              const double* weights, double* sums, double* pulls) {
  with_dim(dim, [&](auto d) {
    auto g = scratch<1>(d);
    auto first = scratch<1>(d);
    auto second = scratch<2>(d);
    auto precision = scratch<2>(d);
    Vec total{};
    for (Index row = 0; row < count; row += kLanes) {
      const Vec share = load(shares + row) * load(weights + row);
      total += share;
      for (Index i = 0; i < d; ++i) {
        g[i] = slope_at(slopes, i, row, share);
        first[i] += share * g[i];
        if (pulls != nullptr) add_to(pulls + i * kBumpRows + row, share * g[i]);
        for (Index j = 0; j <= i; ++j) {
          second[lower(i, j)] += share * g[i] * g[j];
          precision[lower(i, j)] += share * slope_at(slopes, d + lower(i, j), row, share);
        }
      }
    }
    *sums++ += sum(total);
    for (Index i = 0; i < d; ++i) *sums++ += sum(first[i]);
    for (Index e = 0; e < triangle(d); ++e) *sums++ += sum(second[e]);
    for (Index e = 0; e < triangle(d); ++e) *sums++ += sum(precision[e]);
  });
}

void scores(Index dim, Index count, const double* slopes, const double* shares, double* out,
            double* precisions) {
  for (Index row = 0; row < kBumpRows; row += kLanes) {
    const Vec share = row < count ? load(shares + row) : Vec{};
    store(out + row, splat(1));
    for (Index i = 0; i < dim; ++i) {
      const Vec g = slope_at(slopes, i, row, share);
      store(out + (1 + i) * kBumpRows + row, g);
      for (Index j = 0; j <= i; ++j) {
        const Vec precision = slope_at(slopes, dim + lower(i, j), row, share);
        store(out + (1 + dim + lower(i, j)) * kBumpRows + row,
              (i == j ? 0.5 : 1) * (g * slope_at(slopes, j, row, share) - precision));
        store(precisions + lower(i, j) * kBumpRows + row, precision);
      }
    }
  }
}

}  // namespace

const SiteOps kSiteOps{evaluate, add_sums, scores};

}  // namespace mmdkit::simd
