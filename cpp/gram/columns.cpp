#include "gram/columns.hpp"

#include <Eigen/Core>
#include <algorithm>
#include <array>
#include <cmath>

#include "parallel/blocks.hpp"
#include "simd/gram_ops.hpp"

namespace mmdkit::gram {
namespace {

using Counts = Eigen::Array<std::int32_t, Eigen::Dynamic, 1>;
using BinCounts = Eigen::Array<std::int32_t, Eigen::Dynamic, Eigen::Dynamic>;  // (cells, bins)

// λ in one direction: departures of about four standard errors, the least that can be found.
constexpr double kPrior = 16;
// The shares of the prior. Shifts and changes of scale are the commonest departures.
constexpr double kOneCell = 0.15, kAllCells = 0.05, kOneCut = 0.2, kSmooth = 0.6;
// λ of the j-th smooth feature is kPrior / jᵖ. With p = 2 the statistic is nearly Cramér and
// von Mises's, which is the MMD of the ranks under a wide Laplace kernel.
constexpr std::array<double, 2> kDecays{2, 4};
constexpr double kFewestExpected = 2;  // marked rows in a cell, for it to count in Pearson's χ²
constexpr Index kSumStep = 32;         // profile_sum takes multiples of this

double log_bayes_factor(double ratio, double directions, double prior) {
  return ratio * prior / (1 + prior) - directions * std::log1p(prior) / 2;
}

double log_sum_exp(std::vector<double>& terms) {
  const double top = *std::ranges::max_element(terms);
  for (double& term : terms) term = 2 * (top - term);
  terms.resize(padded(std::ssize(terms), kSumStep), HUGE_VAL);
  return top + std::log(simd::active().gram->profile_sum(Profile::Gaussian, 1, terms.data(),
                                                         std::ssize(terms)));
}

class Scorer {
 public:
  Scorer(const Column& column, const std::vector<Index>& bin, Index bins,
         const std::vector<double>& n_log_n)
      : column_(column),
        counts_(BinCounts::Zero(column.cells, bins)),
        rows_(std::ssize(bin)),
        n_log_n_(n_log_n) {
    for (Index i = 0; i < rows_; ++i) ++counts_(column.cell[i], bin[i]);
    totals_ = counts_.rowwise().sum();
    if (column.ordered < 3) return;  // with two cells, all kinds of departure are one
    for (const double decay : kDecays) {
      const auto order = Eigen::ArrayXd::LinSpaced(column.features, 1, column.features);
      const Eigen::ArrayXd prior = kPrior * order.pow(-decay);
      smooth_.push_back(
          {prior / (1 + prior), std::log(kSmooth / kDecays.size()) - prior.log1p().sum() / 2});
    }
  }

  // For `count` splits that each mark `chosen` bins.
  void score(const Index* marked, Index chosen, Index count, double* scores) const {
    Counts cells(column_.cells);
    std::vector<double> terms;
    for (Index s = 0; s < count; ++s, marked += chosen) {
      cells.setZero();
      for (Index a = 0; a < chosen; ++a) cells += counts_.col(marked[a]);
      terms.clear();
      add_intervals(cells, terms);
      add_all_cells(cells, terms);
      add_smooth(cells, terms);
      const double prior = kOneCell + kAllCells + (smooth_.empty() ? 0 : kOneCut + kSmooth);
      scores[s] = log_sum_exp(terms) - std::log(prior);
    }
  }

 private:
  struct Smooth {
    Eigen::ArrayXd shrinkage;  // λ / (1 + λ) of each feature
    double offset;
  };

  // The binomial log likelihood of `part` rows in `whole`, at its maximum.
  [[nodiscard]] double likelihood(Index part, Index whole) const {
    return n_log_n_[part] + n_log_n_[whole - part] - n_log_n_[whole];
  }

  // Each cell, and each cut, makes a 2 × 2 table. Unlike χ², its G stays honest on a few rows.
  void add_intervals(const Counts& cells, std::vector<double>& terms) const {
    const Index marked = cells.sum();
    const double null = likelihood(marked, rows_), cost = log_bayes_factor(0, 1, kPrior);
    const auto add = [&](Index part, Index whole, double log_share) {
      const double ratio =
          likelihood(part, whole) + likelihood(marked - part, rows_ - whole) - null;
      terms.push_back(ratio * (kPrior / (1 + kPrior)) + cost + log_share);
    };
    const double cell_share = std::log(kOneCell / column_.cells);
    for (Index c = 0; c < column_.cells; ++c) add(cells[c], totals_[c], cell_share);
    if (smooth_.empty()) return;
    const double cut_share = std::log(kOneCut / (column_.ordered - 1));
    for (Index c = 0, part = 0, whole = 0; c + 1 < column_.ordered; ++c) {
      part += cells[c];
      whole += totals_[c];
      add(part, whole, cut_share);
    }
  }

  void add_all_cells(const Counts& cells, std::vector<double>& terms) const {
    const double share = static_cast<double>(cells.sum()) / rows_;
    double chi2 = 0, directions = 0;
    for (Index c = 0; c < column_.cells; ++c) {
      const double expected = share * totals_[c];
      if (expected < kFewestExpected) continue;
      chi2 += (cells[c] - expected) * (cells[c] - expected) / (expected * (1 - share));
      directions += 1 - static_cast<double>(totals_[c]) / rows_;
    }
    directions = std::max(directions, 1.0);
    // The prior that makes χ² exceed its mean by about four standard deviations.
    const double prior = std::sqrt(2 * kPrior / directions);
    terms.push_back(log_bayes_factor(chi2 / 2, directions, prior) + std::log(kAllCells));
  }

  void add_smooth(const Counts& cells, std::vector<double>& terms) const {
    if (smooth_.empty()) return;
    const double marked = cells.sum(), variance = marked * (1 - marked / rows_);
    const Eigen::Map<const Eigen::MatrixXd> basis(column_.basis, column_.cells, column_.features);
    const Eigen::VectorXd sums = basis.transpose() * cells.cast<double>().matrix();
    for (const auto& [shrinkage, offset] : smooth_) {
      terms.push_back((shrinkage * sums.array().square()).sum() / (2 * variance) + offset);
    }
  }

  Column column_;
  BinCounts counts_;
  Counts totals_;
  Index rows_;
  const std::vector<double>& n_log_n_;
  std::vector<Smooth> smooth_;
};

}  // namespace

void column_scores(const std::vector<Column>& columns, const std::vector<Index>& bin,
                   const Splits& splits, double* scores) {
  const Index count = std::ssize(columns), rows = std::ssize(bin), chosen = splits.chosen();
  std::vector<double> n_log_n(rows + 1);
  for (Index n = 1; n <= rows; ++n) n_log_n[n] = n * std::log(n);
  std::vector<Index> marked;
  for (Index first = 0; first < splits.count(); first += simd::kMostSplits) {
    const Index batch = std::min(simd::kMostSplits, splits.count() - first);
    marked.resize(batch * chosen);
    splits.list_marked(first, batch, marked.data());
    parallel::for_blocks(count, count * (rows + 2e3 * batch), [&](Index j, int) {
      const Scorer scorer(columns[j], bin, splits.units(), n_log_n);
      scorer.score(marked.data(), chosen, batch, scores + j * splits.count() + first);
    });
  }
}

}  // namespace mmdkit::gram
