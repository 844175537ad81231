#include "likelihood/search.hpp"

#include <Eigen/Cholesky>
#include <algorithm>
#include <cmath>
#include <numeric>
#include <optional>
#include <utility>

#include "likelihood/splits.hpp"
#include "parallel/blocks.hpp"

namespace mmdkit::likelihood {
namespace {

using Eigen::MatrixXd;
using Eigen::VectorXd;
using models::Gaussian;
using Parts = std::vector<Gaussian>;

constexpr double kOwnRows = 0.003;  // the share of a row from which a component's split sees it
constexpr Index kPoints = 256;      // rows behind a proposal
constexpr double kRough = 0.05;     // the tolerance of a log likelihood that is only compared
constexpr double kDiscount = 0.29;  // in a row's log density; see _resistant/background.py
constexpr double kCompact = 4;      // times the variance of the widest component
constexpr Index kSwaps = 3;         // times that a mixture of fixed size may grow and shrink again

// One more component: two in place of component `k`, or for k = K one on the background's rows.
struct Split {
  Index k = 0;
  Parts parts;
  double gain = -HUGE_VAL;  // in the criterion
};

class Searcher {
 public:
  Searcher(const Likelihood& likelihood, const Search& how)
      : likelihood_(likelihood),
        rows_(likelihood.rows()),
        how_(how),
        n_(rows_.total_weight() / how.row_weight) {}

  [[nodiscard]] Summit fit(Estimate start, Index em_steps, Index newton_steps) const {
    return climb(likelihood_, std::move(start),
                 {how_.most_outliers, how_.row_weight, em_steps, newton_steps, kRough, {}, {}});
  }

  // What a component must add to the log likelihood: BIC's charge, and more if it has few rows for
  // its covariance, since the likelihood grows without bound as it closes in on m of them.
  [[nodiscard]] double charge(const MixtureLayout& layout, double count) const {
    const double size = 1.0 + layout.own_size();
    return size / 2 *
           (std::log(n_ + 100) + 2 * (layout.mixed + 2) / std::max(count - layout.mixed - 2, 0.03));
  }

  [[nodiscard]] double criterion(const Summit& summit) const {
    double value = summit.log_likelihood;
    for (const double count : summit.counts) value -= charge(summit.at.layout, count);
    return value;
  }

  // The splits of all components, best first.
  [[nodiscard]] std::vector<Split> splits(const Summit& parent) const {
    const Index count = parent.at.layout.n_components;
    Shares shares{VectorXd(rows_.size()), VectorXd(rows_.size()), RowMatrix(rows_.size(), count)};
    likelihood_.posterior(parent.at, shares.log_density.data(), shares.outlier.data(),
                          shares.members.data());
    const Parts parts = parent.at.layout.parts(parent.at.theta.data());
    std::vector<Split> found(count + 1);
    const double cost = 20.0 * rows_.size() * rows_.dim();
    parallel::for_blocks(count + 1, count > 1 ? cost : 0,
                         [&](Index k, int) { found[k] = split(parent, parts, shares, k); });
    std::erase_if(found, [](const Split& split) { return split.parts.empty(); });
    std::stable_sort(found.begin(), found.end(),
                     [](const Split& a, const Split& b) { return a.gain > b.gain; });
    return found;
  }

  // With the first `count` splits made.
  [[nodiscard]] Summit grow(const Summit& parent, const std::vector<Split>& splits, Index count,
                            Index newton_steps) const {
    Parts parts = parent.at.layout.parts(parent.at.theta.data());
    for (Index j = 0; j < count; ++j) {
      if (splits[j].parts.size() == 2) parts[splits[j].k] = splits[j].parts.front();
      parts.push_back(splits[j].parts.back());
    }
    Summit grown = fit(with(parent.at, parts), 2, newton_steps);
    if (how_.progress) how_.progress(std::ssize(parts));
    return grown;
  }

  // With one component less: two merged that lose least by it (Runnalls 2007), or the lightest left
  // to the background.
  [[nodiscard]] Summit shrink(const Summit& parent) const {
    const Parts parts = parent.at.layout.parts(parent.at.theta.data());
    const Index count = std::ssize(parts);
    const auto cost = [&](const Gaussian& part) { return part.weight * log_volume(part); };
    std::vector<double> costs(count);
    std::transform(parts.begin(), parts.end(), costs.begin(), cost);
    double least = HUGE_VAL;
    std::pair<Index, Index> pair{0, 1};
    for (Index b = 1; b < count; ++b) {
      for (Index a = 0; a < b; ++a) {
        const double loss = cost(merged(parts[a], parts[b])) - costs[a] - costs[b];
        if (loss < least) {
          least = loss;
          pair = {a, b};
        }
      }
    }
    Parts joined = parts;
    joined[pair.first] = merged(parts[pair.first], parts[pair.second]);
    joined.erase(joined.begin() + pair.second);
    Parts heavy = parts;
    heavy.erase(std::min_element(heavy.begin(), heavy.end(),
                                 [](const auto& a, const auto& b) { return a.weight < b.weight; }));
    const Summit one = fit(with(parent.at, joined), 2, 0);
    const Summit other = fit(with(parent.at, heavy), 2, 0);
    return criterion(other) > criterion(one) ? other : one;
  }

 private:
  struct Shares {
    VectorXd log_density;
    VectorXd outlier;
    RowMatrix members;
  };

  // The log determinant of its covariance, with typical noise.
  [[nodiscard]] double log_volume(const Gaussian& part) const {
    const MatrixXd noisy = part.covariance + MatrixXd(how_.noise.asDiagonal());
    return noisy.ldlt().vectorD().array().max(1e-300).log().sum();
  }

  static Estimate with(const Estimate& like, const Parts& parts) {
    MixtureLayout layout = like.layout;
    layout.n_components = std::ssize(parts);
    return {layout, like.layout.with_parts(like.theta.data(), parts), like.log_odds};
  }

  static Gaussian merged(const Gaussian& a, const Gaussian& b) {
    const double share = b.weight / (a.weight + b.weight);
    const VectorXd gap = b.mean - a.mean;
    return {a.weight + b.weight, a.mean + share * gap,
            (1 - share) * (a.covariance + share * gap * gap.transpose()) + share * b.covariance};
  }

  // The x of about kPoints rows, each taken with a chance in proportion to its share.
  [[nodiscard]] MatrixXd points(const Estimate& at, const VectorXd& shares) const {
    const MixtureLayout& layout = at.layout;
    const Eigen::Map<const RowMatrix> shift(at.theta.data() + layout.shift_begin(), layout.mixed,
                                            layout.n_covariates);
    const double step = std::max(shares.sum() / (kPoints + 16 * layout.mixed), 1.0);
    std::vector<Index> picks;
    double due = step / 2;
    for (Index row = 0; row < shares.size(); ++row) {
      due -= shares[row];
      if (due > 0) continue;
      picks.push_back(row);
      due += step;
    }
    MatrixXd found(layout.mixed, picks.size());
    for (Index i = 0; i < found.cols(); ++i) {
      const Index b = picks[i] / kBumpRows;
      const auto row = [&](const double* block, Index size) {
        return Eigen::Map<const MatrixXd>(block, kBumpRows, size)
            .row(picks[i] % kBumpRows)
            .transpose();
      };
      found.col(i) = row(rows_.values(b), layout.mixed) -
                     shift * row(rows_.covariates(b), layout.n_covariates);
    }
    return found;
  }

  [[nodiscard]] Split split(const Summit& parent, const Parts& parts, const Shares& shares,
                            Index k) const {
    const MixtureLayout& layout = parent.at.layout;
    const bool fresh = k == layout.n_components;
    const VectorXd own = fresh ? shares.outlier : VectorXd(shares.members.col(k));
    const MatrixXd sample = points(parent.at, own);
    const Index fewest = layout.mixed + 3;
    if (sample.cols() < (fresh ? fewest : 2)) return {};

    // The rows that matter, with the density of everything else as their background.
    const double weight = fresh ? parent.outliers / (1 - parent.outliers) : parts[k].weight;
    std::vector<Index> members;
    std::vector<double> others;
    double before = 0;
    for (Index row = 0; row < own.size(); ++row) {
      if (own[row] < kOwnRows) continue;
      members.push_back(row);
      const double log_density = shares.log_density[row] - std::log(weight);
      others.push_back(log_density + (fresh ? 0 : std::log(std::max(1 - own[row], 1e-30))));
      before += rows_.weights(row / kBumpRows)[row % kBumpRows] * log_density / how_.row_weight;
    }
    const Likelihood local(rows_.take(members, others.data()), likelihood_.floor());
    const auto run = [&](const Parts& start, Index em_steps, Index newton_steps) {
      Estimate at = with(parent.at, start);
      at.log_odds = VectorXd::Zero(1);
      std::vector<Index> fixed(at.layout.size() - at.layout.line_begin());
      std::iota(fixed.begin(), fixed.end(), at.layout.line_begin());
      return climb(local, at, {0, how_.row_weight, em_steps, newton_steps, 5 * kRough, fixed, {}});
    };
    const auto parts_of = [](const Summit& summit) {
      return summit.at.layout.parts(summit.at.theta.data());
    };

    if (fresh) {
      // The background is left as it is, so the new component pays for its share of the rows.
      const Summit found = run({densest_part(sample, how_.noise, 0.25, fewest)}, 8, 0);
      const double count = std::max(found.counts[0], 1e-3);
      Estimate at = found.at;
      at.log_odds[0] = std::log(weight * n_ / count);
      const double after = local.sums(at).log_likelihood / how_.row_weight -
                           at.log_odds[0] * local.rows().total_weight() / how_.row_weight;
      Parts part = parts_of(found);
      part[0].weight = count / (n_ * (1 - parent.outliers));
      // Its rows escape the background's discount, which would show only once that is refitted.
      // Diffuse junk gets no credit for it, and so has to beat the plain histogram.
      double widest = -HUGE_VAL;
      for (const Gaussian& other : parts) widest = std::max(widest, log_volume(other));
      const bool compact = log_volume(part[0]) < widest + layout.mixed * std::log(kCompact);
      const double cost = (compact ? 1 - kDiscount : 1) * count + charge(layout, count);
      return {k, part, after - before - cost};
    }

    // A cluster may be two side by side, or a dense one within a wide one.
    Gaussian core = densest_part(sample, how_.noise, 0.1, fewest);
    Gaussian rest = parts[k];
    core.weight = std::min(core.weight, 0.5);
    rest.weight = 1 - core.weight;
    Summit best = run({rest, core}, 4, 0);
    if (const Parts sides = two_sides(sample, how_.noise); !sides.empty()) {
      if (Summit other = run(sides, 4, 0); criterion(other) > criterion(best)) best = other;
    }
    best = run(parts_of(best), 0, 12);
    Parts found = parts_of(best);
    for (Gaussian& part : found) part.weight *= weight;
    return {k, found, criterion(best) - before + charge(layout, parent.counts[k])};
  }

  const Likelihood& likelihood_;
  const Rows& rows_;
  const Search& how_;
  double n_;
};

Index size_of(const Summit& summit) { return summit.at.layout.n_components; }

// How many of the splits to make at once: those that pay, up to `room`, and at least one. A split
// whose gain is far below the best waits, as the best one's parts may have more to offer.
Index worthwhile(const std::vector<Split>& splits, Index room, double share_of_best) {
  const double least = std::max(share_of_best * splits.front().gain, 0.0);
  const Index count = std::count_if(splits.begin(), splits.end(),
                                    [&](const Split& split) { return split.gain > least; });
  return std::clamp<Index>(count, 1, room);
}

// Grows while the criterion does, to `most` components at most. Components that overlap gain only
// when all move together, so a split that does not pay by itself still gets a try, if it nearly
// does.
Summit grow_while_it_pays(const Searcher& searcher, Summit best, Index most, double share_of_best) {
  Summit current = best;
  while (size_of(current) < most && size_of(current) < size_of(best) + 2) {
    const std::vector<Split> splits = searcher.splits(current);
    const double charge = searcher.charge(current.at.layout, HUGE_VAL);
    if (splits.empty() || splits.front().gain < -0.75 * charge) break;
    const Index count = worthwhile(splits, most - size_of(current), share_of_best);
    current = searcher.grow(current, splits, count, splits.front().gain > 3 * charge ? 4 : 25);
    if (searcher.criterion(current) > searcher.criterion(best)) best = current;
  }
  return best;
}

// Growth can reach the right shape only by way of too many components.
Summit shrink_while_it_pays(const Searcher& searcher, Summit best) {
  while (size_of(best) > 1) {
    Summit smaller = searcher.shrink(best);
    const double charge = searcher.charge(best.at.layout, HUGE_VAL);
    const double loss = searcher.criterion(best) - searcher.criterion(smaller);
    if (loss > 0 && loss < 5 * charge) smaller = searcher.fit(smaller.at, 0, 25);
    if (searcher.criterion(smaller) < searcher.criterion(best)) break;
    best = std::move(smaller);
  }
  return best;
}

Found of_size(const Searcher& searcher, Summit current, Index size) {
  constexpr double kShareOfBest = 0.25;
  // Growth goes on beyond the size, and merging then keeps the components that matter most.
  const Index most = size + 1 + size / 4;
  std::optional<Summit> best;
  bool clear = true;
  for (Index swap = 0; swap < kSwaps; ++swap) {
    current = grow_while_it_pays(searcher, std::move(current), most, kShareOfBest);
    const bool exceeded = size_of(current) > size;
    clear = clear && size_of(current) >= size;
    while (size_of(current) < size) {
      std::vector<Split> splits = searcher.splits(current);
      if (splits.empty()) {  // there are fewer distinct rows than components
        Gaussian half = current.at.layout.parts(current.at.theta.data())[0];
        half.weight /= 2;
        splits.push_back({0, {half, half}, 0});
      }
      const Index count = std::min(size - size_of(current), ceil_div(std::ssize(splits), 4));
      current = searcher.grow(current, splits, count, 4);
    }
    while (size_of(current) > size) current = searcher.shrink(current);
    if (!exceeded && !best) return {current, clear};
    current = searcher.fit(current.at, 0, 15);
    const double charge = searcher.charge(current.at.layout, HUGE_VAL);
    const double gain = best ? searcher.criterion(current) - searcher.criterion(*best) : HUGE_VAL;
    if (gain > 0) best = current;
    if (gain < charge || !exceeded) break;
  }
  return {best.value_or(current), clear};
}

}  // namespace

Found search(const Likelihood& likelihood, Estimate start, const Search& how) {
  const Searcher searcher(likelihood, how);
  Summit first = searcher.fit(std::move(start), 2, 40);
  if (first.at.layout.mixed == 0 || (how.n_components == 1 && size_of(first) == 1))
    return {first, true};
  if (how.n_components > 0) return of_size(searcher, std::move(first), how.n_components);
  Summit grown = grow_while_it_pays(searcher, std::move(first), how.most_components, 0);
  if (!grown.converged) grown = searcher.fit(grown.at, 0, 25);
  return {shrink_while_it_pays(searcher, std::move(grown)), false};
}

}  // namespace mmdkit::likelihood
