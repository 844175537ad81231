#include "likelihood/ascent.hpp"

#include <algorithm>
#include <cmath>
#include <deque>
#include <optional>
#include <utility>

#include "likelihood/scoring.hpp"

namespace mmdkit::likelihood {
namespace {

using Eigen::MatrixXd;
using Eigen::VectorXd;

// Each cell of the background holds this part of a row whatever the data say, so that a lone far
// row always has somewhere to go.
constexpr double kPriorRows = 0.05;
constexpr double kStiffness = 10;  // of the penalty on a background beyond its limit
constexpr Index kMemory = 30;
constexpr Index kFreshCurvature = 5;  // steps for which one scoring matrix serves

// An estimate with its sums, and the objective in observations.
struct Point {
  Estimate at;
  Sums sums;
  double value;
  VectorXd gradient;   // in θ, the tilt and the log odds
  VectorXd curvature;  // about, in each but those of θ
};

class Climber {
 public:
  Climber(const Surface& likelihood, const Ascent& how)
      : likelihood_(likelihood),
        how_(how),
        n_(likelihood.total_weight() / how.row_weight),
        free_odds_(how.most_outliers > 0) {}

  [[nodiscard]] Point evaluate(Estimate at, bool with_gradient) const {
    Point point{std::move(at), {}, 0, {}, {}};
    point.sums = likelihood_.sums(point.at);
    point.value = point.sums.log_likelihood / how_.row_weight;
    VectorXd in_odds;
    VectorXd odds_curvature;
    if (free_odds_) {
      const VectorXd odds = point.at.log_odds.array().exp();
      const double total = 1 + odds.sum();
      const double excess = std::max((total - 1) / total / how_.most_outliers - 1, 0.0);
      const double stiffness = kStiffness * how_.most_outliers;
      const Eigen::ArrayXd seen = point.sums.cells.array() / how_.row_weight + kPriorRows;
      point.value += kPriorRows * (point.at.log_odds.array() + std::log(n_ / kPriorRows)).sum() -
                     n_ * (std::log(total) + stiffness * excess * excess / 2);
      const Eigen::ArrayXd due = n_ * odds.array() / total * (1 + kStiffness * excess / total);
      in_odds = seen - due;
      odds_curvature = seen.max(due);
      if (excess > 0) odds_curvature += n_ * kStiffness / how_.most_outliers * odds.cwiseAbs2();
    }
    if (with_gradient) {
      const Sums& sums = point.sums;
      point.curvature.resize(sums.tilt.size() + in_odds.size());
      point.curvature << sums.tilt_curvature.array() / how_.row_weight + 1, odds_curvature;
      point.gradient.resize(point.at.theta.size() + point.curvature.size());
      point.gradient << gradient(point.at, sums) / how_.row_weight, sums.tilt / how_.row_weight,
          in_odds;
      point.gradient(how_.fixed).setZero();
    }
    return point;
  }

  // Each component of x takes the posterior mean and covariance of its rows' true values.
  [[nodiscard]] Estimate em_step(const Point& point) const {
    const MixtureLayout& layout = point.at.layout;
    const Sums& sums = point.sums;
    std::vector<models::Gaussian> parts(layout.n_components);
    for (Index k = 0; k < layout.n_components; ++k) {
      const MatrixXd& factor = sums.at.factors[k];
      const MatrixXd loading = factor.topRows(layout.mixed).lazyProduct(factor.transpose());
      const double count = sums.counts[k] + 1e-9 * how_.row_weight;
      const VectorXd move = loading * sums.pulls.col(k) / count;
      parts[k] = {count, sums.at.means.row(k).head(layout.mixed).transpose() + move,
                  loading.leftCols(layout.mixed) - move * move.transpose() +
                      loading * (2 / count * sums.spreads[k]) * loading.transpose()};
    }
    Estimate next{layout, layout.with_parts(point.at.theta.data(), parts), point.at.log_odds};
    if (free_odds_) {
      const VectorXd seen = sums.cells.array() / how_.row_weight + kPriorRows;
      const double share = std::min(seen.sum() / n_, how_.most_outliers);
      next.log_odds = (seen * (share / (1 - share) / seen.sum())).array().log();
    }
    return next;
  }

  // L-BFGS, whose first guess at the curvature is that of Fisher scoring.
  bool newton_steps(Point& point) const {
    struct Pair {
      VectorXd move;
      VectorXd change;
      double curvature;
    };
    std::deque<Pair> memory;
    std::optional<Scoring> scoring;
    const Index p = point.at.theta.size();
    Index small_steps = 0;
    for (Index step = 0; step < how_.newton_steps; ++step) {
      if (!scoring || step % kFreshCurvature == 0)
        scoring.emplace(point.at, point.sums, how_.row_weight, how_.fixed);
      VectorXd move = point.gradient;
      std::vector<double> parts;
      for (const Pair& pair : memory) {
        move -= parts.emplace_back(pair.move.dot(move) / pair.curvature) * pair.change;
      }
      scoring->solve(move.head(p));
      move.tail(move.size() - p).array() /= point.curvature.array();
      for (Index j = std::ssize(memory) - 1; j >= 0; --j) {
        move += (parts[j] - memory[j].change.dot(move) / memory[j].curvature) * memory[j].move;
      }
      // Along a ridge the curvature is overrated until a step has been tried, so one is not enough.
      const double promise = move.dot(point.gradient) / 2;
      small_steps = promise < how_.tolerance ? small_steps + 1 : 0;
      if (small_steps == 3 || !(promise > 1e-3 * how_.tolerance)) return true;
      double length = scoring->length(move.head(p));
      if (move.size() > p)
        length = std::max(length, move.tail(move.size() - p).cwiseAbs().maxCoeff() / 3);
      move /= std::max(length, 1.0);

      std::optional<Point> next = line_search(point, move);
      if (!next && memory.empty()) return promise < how_.tolerance;
      if (!next) {
        memory.clear();
        continue;
      }
      VectorXd change = point.gradient - next->gradient;
      if (const double curvature = move.dot(change); curvature > 0) {
        memory.push_front({std::move(move), std::move(change), curvature});
        if (std::ssize(memory) > kMemory) memory.pop_back();
      }
      point = std::move(*next);
      if (report(point)) break;
    }
    return false;
  }

  [[nodiscard]] double outliers(const Point& point) const {
    return point.sums.cells.sum() / (n_ * how_.row_weight);
  }
  [[nodiscard]] bool report(const Point& point) const {
    return how_.callback && how_.callback(point.at.theta, point.value, outliers(point));
  }

 private:
  // Shortens `move` until it gains, or lengthens it while the slope grows along it.
  std::optional<Point> line_search(const Point& from, VectorXd& move) const {
    const Index p = from.at.theta.size();
    const auto at = [&](double factor) {
      Estimate moved = from.at;
      moved.theta += factor * move.head(p);
      moved.tilt += factor * move.segment(p, moved.tilt.size());
      if (free_odds_) moved.log_odds += factor * move.tail(moved.log_odds.size());
      return evaluate(std::move(moved), true);
    };
    const double slope = move.dot(from.gradient);
    double factor = 1;
    for (int attempt = 0; attempt < 12; ++attempt, factor *= 0.3) {
      Point next = at(factor);
      if (!(next.value > from.value + 1e-4 * factor * slope) || !next.gradient.allFinite())
        continue;
      while (attempt == 0 && factor < 50 && move.dot(next.gradient) > 0.9 * slope) {
        Point further = at(3 * factor);
        if (!(further.value > next.value) || !further.gradient.allFinite()) break;
        next = std::move(further);
        factor *= 3;
      }
      move *= factor;
      return next;
    }
    return std::nullopt;
  }

  const Surface& likelihood_;
  const Ascent& how_;
  double n_;
  bool free_odds_;
};

}  // namespace

Summit climb(const Surface& likelihood, Estimate start, const Ascent& how) {
  const Climber climber(likelihood, how);
  if (how.most_outliers > 0) {
    const Index known = start.log_odds.size();
    const double rows = likelihood.total_weight() / how.row_weight;
    start.log_odds.conservativeResize(likelihood.n_cells());
    for (Index c = known; c < start.log_odds.size(); ++c) start.log_odds[c] = -std::log(rows + 10);
  }
  const bool newton = how.newton_steps > 0;
  Point point = climber.evaluate(std::move(start), newton && how.em_steps == 0);
  for (Index step = 1; step <= how.em_steps; ++step) {
    point = climber.evaluate(climber.em_step(point), newton && step == how.em_steps);
  }
  if (newton) {
    if (Estimate lifted = point.at; lift_sds(lifted, point.sums, how.fixed)) {
      point = climber.evaluate(std::move(lifted), true);
    }
  }
  const bool converged = climber.newton_steps(point);
  const double value = std::isnan(point.value) ? -HUGE_VAL : point.value;
  return {point.at, value, point.sums.counts / how.row_weight, climber.outliers(point), converged};
}

}  // namespace mmdkit::likelihood
