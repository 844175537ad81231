#include "curve/quadrature.hpp"

#include <algorithm>
#include <cmath>
#include <numbers>
#include <utility>

#include "parallel/blocks.hpp"
#include "simd/model_ops.hpp"

namespace mmdkit::curve {
namespace {

constexpr Index kBlockRows = 32;
constexpr double kPointCost = 25;      // nanoseconds
constexpr double kNever = -1e300;      // a log weight
constexpr double kNegligible = 1e-14;  // a posterior probability
constexpr double kLargestLevel = 60;   // of the scatter's log variance, for a far row
constexpr double kLogRootTwoPi = 0.9189385332046727;

double normal_cdf(double z) { return 0.5 * std::erfc(-z / std::numbers::sqrt2); }

// log Φ(z), and φ(z) / Φ(z).
std::pair<double, double> log_cdf(double z) {
  const double log_density = -0.5 * z * z - kLogRootTwoPi;
  if (z < -30) {
    const double hazard = -z - 1 / (z + 2 / (z + 3 / z));
    return {log_density - std::log(hazard), hazard};
  }
  const double cdf = normal_cdf(z);
  return {std::log(cdf), std::exp(log_density) / cdf};
}

}  // namespace

// One row's terms, lines and nodes. A thread reuses it from row to row.
class Quadrature::Row {
 public:
  Row(const Quadrature& all, const Parameters& at)
      : all_(all), in_(all.readings_), at_(at), m_(in_.m) {}

  void set(Index row) {
    row_ = row;
    rule_ = &all_.rules_[all_.row_rules_[row]];
    length_ = std::ssize(rule_->along) + 2;
    const Index count = all_.n_components_;
    n_terms_ = (in_.first[row + 1] - in_.first[row]) * count;
    if (std::ssize(terms_) < n_terms_) terms_.resize(n_terms_);
    lines_.clear();
    for (Index i = 0; i < n_terms_; ++i) {
      const Index reading = in_.first[row] + i / count;
      const Index k = i % count;
      Vector mean;
      Vector gap;
      for (Index a = 0; a < m_; ++a) {
        mean[a] = at_.means[k * m_ + a] + at_.shifts[row * m_ + a];
        gap[a] = in_.x[reading * m_ + a] - mean[a];
      }
      Term& term = terms_[i];
      term.set(m_, gap.data(), at_.covariances + k * m_ * m_, in_.noise.data() + reading * m_ * m_,
               all_.turns_.data() + row * m_ * m_);
      for (Index r = 0; r < std::ssize(rule_->across); ++r) {
        Line& line = lines_.emplace_back();
        line.reading = reading;
        line.log_weight = at_.log_weights[k] + term.log_density + rule_->across[r];
        for (Index a = 0; a < m_; ++a) {
          line.step[a] = term.root[a * m_] * rule_->step;
          line.start[a] = mean[a] + term.move[a] - 0.5 * (length_ - 1) * line.step[a];
          for (Index b = 1; b < m_; ++b) {
            line.start[a] += term.root[a * m_ + b] * rule_->middles[r * m_ + b];
          }
        }
      }
    }
  }

  void place(double* points) const {
    for (Index a = 0; a < m_; ++a) {
      double* out = points + a * all_.first_points_.back() + all_.first_points_[row_];
      for (const Line& line : lines_) {
        for (Index j = 0; j < length_; ++j) *out++ = line.at(a, j);
      }
    }
  }

  void scores(const double* values, const double* slopes, Index n_params, double* out) {
    std::fill_n(out, all_.score_size(n_params), 0.0);
    out[0] = weigh(values);
    // The gradients in f and in the scatter's variance at each point, and each line's probability.
    in_value_.assign(curve_.size(), 0.0);
    in_scatter_.assign(curve_.size(), 0.0);
    for (Line& line : lines_) line.share = 0;
    visit_posterior([&](Line& line, const Node& node, double share, double slope, double bend) {
      const Index p = node.point;
      const double in_mean = 0.25 * share * slope;
      const double in_variance = 0.25 * share * bend;
      const double below = 2 * in_variance * (curve_[p - 1] - curve_[p]);
      const double above = 2 * in_variance * (curve_[p + 1] - curve_[p]);
      in_value_[p - 1] += in_mean + below;
      in_value_[p] += 2 * in_mean - below - above;
      in_value_[p + 1] += in_mean + above;
      in_scatter_[p - 1] += in_variance;
      in_scatter_[p] += 2 * in_variance;
      in_scatter_[p + 1] += in_variance;
      line.share += share;
    });
    const Index stride = all_.first_points_.back();
    slopes += all_.first_points_[row_];
    for (Index c = 0; c < n_params; ++c) {
      double sum = 0;
      for (Index p = 0; p < std::ssize(curve_); ++p) sum += in_value_[p] * slopes[c * stride + p];
      out[1 + c] = sum;
    }
    double* of_scatter = out + 1 + n_params;
    for (Index p = 0; p < std::ssize(curve_); ++p) *of_scatter += in_scatter_[p] *= growth_[p];
    of_scatter[1] = of_scatter[0] * at_.scatter;
    for (Index i = 0; i < n_terms_; ++i) {
      add_term(i, slopes + n_params * stride, stride, of_scatter + 2);
    }
  }

  void describe(const double* values, double* out) {
    std::fill_n(out, all_.description_size(), 0.0);
    out[0] = weigh(values);
    describe_given_x(values + all_.first_points_[row_], out + 1);
    double* means = out + 7;
    double* variances = means + m_ + 1;
    double total = 0;
    double likeliest = -1;
    visit_posterior([&](Line& line, const Node& node, double share, double slope, double bend) {
      if (share > likeliest) {
        likeliest = share;
        out[5] = node.residual * node.inverse_sd;
        out[6] = 1 / node.inverse_sd;
      }
      // Tweedie's formulas, for a quantity with this prior covariance with y.
      total += share;
      const auto add = [&](Index a, double mean, double variance, double covariance) {
        const double gap = mean + covariance * slope - means[a];
        means[a] += gap * share / total;
        variance += covariance * covariance * (2 * bend - slope * slope);
        variances[a] += share * (std::max(variance, 0.0) + gap * gap * (1 - share / total));
      };
      const Index p = node.point;
      const double rise = 0.25 * (curve_[p + 1] - curve_[p - 1]);
      for (Index a = 0; a < m_; ++a) {
        add(a, line.at(a, p % length_), 0.5 * line.step[a] * line.step[a], line.step[a] * rise);
      }
      add(m_, mean_at(values + all_.first_points_[row_], p), variance_at(p), variance_at(p));
    });
  }

 private:
  struct Line {
    Line() {}  // NOLINT(modernize-use-equals-default): leaves the arrays unset, which is faster
    [[nodiscard]] double at(Index a, Index j) const { return start[a] + j * step[a]; }

    Index reading;
    double log_weight;
    double share;
    Vector start;
    Vector step;
  };
  // One node under one reading of y.
  struct Node {
    Index point;
    double residual;
    double inverse_sd;
  };

  static double mean_at(const double* f, Index p) {
    return 0.25 * (f[p - 1] + f[p + 1]) + 0.5 * f[p];
  }
  [[nodiscard]] double variance_at(Index p) const {
    const double below = curve_[p - 1] - curve_[p];
    const double above = curve_[p + 1] - curve_[p];
    return 0.25 * (below * below + above * above) + at_.scatter * mean_at(growth_.data(), p);
  }
  [[nodiscard]] Kind kind() const { return static_cast<Kind>(in_.kinds[row_]); }

  void follow(const double* values) {
    curve_.resize(lines_.size() * length_);
    growth_.resize(curve_.size());
    const auto growth = [](double level) {
      return level == 0 ? 1 : std::exp(std::clamp(level, -kLargestLevel, kLargestLevel));
    };
    Index p = 0;
    for (const Line& line : lines_) {
      double offset = 0;
      double offset_step = 0;
      double level = at_.levels[row_];
      double level_step = 0;
      for (Index a = 0; a < m_; ++a) {
        const Index cell = line.reading * m_ + a;
        offset += in_.gains[cell] * (in_.x[cell] - line.start[a]);
        offset_step -= in_.gains[cell] * line.step[a];
        level += at_.tilt[a] * line.start[a];
        level_step += at_.tilt[a] * line.step[a];
      }
      for (Index j = 0; j < length_; ++j, ++p) {
        curve_[p] = values[p] + offset + j * offset_step;
        growth_[p] = growth(level + j * level_step);
      }
    }
  }

  // Gives log p(x, y), and leaves each node's posterior probability in `shares_`.
  double weigh(const double* values) {
    follow(values + all_.first_points_[row_]);
    const Index count = std::ssize(lines_) * (length_ - 2) * in_.width;
    nodes_.resize(count);
    shares_.resize(padded(count));
    std::fill(shares_.begin() + count, shares_.end(), kNever);
    const Kind seen = kind();
    double top = kNever;
    Index best = 0;
    Index i = 0;
    for (Index l = 0; l < std::ssize(lines_); ++l) {
      const Index first = lines_[l].reading * in_.width;
      for (Index j = 1; j + 1 < length_; ++j) {
        const Index p = l * length_ + j;
        const double mean = mean_at(curve_.data(), p);
        const double variance = variance_at(p);
        for (Index q = first; q < first + in_.width; ++q, ++i) {
          nodes_[i] = {p, in_.y[q] - mean, 1 / std::sqrt(variance + in_.y_variances[q])};
          const double z = nodes_[i].residual * nodes_[i].inverse_sd;
          double log_share = lines_[l].log_weight + rule_->along[j - 1] + in_.log_weights[q];
          if (seen == kMeasured) {
            log_share -= 0.5 * z * z + kLogRootTwoPi;
          } else if (seen != kGap) {
            log_share += log_cdf(seen == kUpper ? z : -z).first;
          }
          shares_[i] = log_share;
          best = log_share > top ? i : best;
          top = std::max(top, log_share);
        }
      }
    }
    simd::active().models->normalise(shares_.data(), padded(count));
    const double unit = shares_[best];
    double total = 0;
    for (i = 0; i < count; ++i) total += shares_[i] *= seen == kMeasured ? nodes_[i].inverse_sd : 1;
    for (i = 0; i < count; ++i) shares_[i] *= 1 / total;
    return top + std::log(total / unit);
  }

  // Calls visit(line, node, probability, and the derivatives of y's log likelihood in the node's
  // mean and in its variance).
  template <class Visit>
  void visit_posterior(Visit visit) {
    const Kind seen = kind();
    const double side = seen == kUpper ? 1 : -1;
    const Index each = (length_ - 2) * in_.width;
    for (Index l = 0; l < std::ssize(lines_); ++l) {
      for (Index i = l * each; i < (l + 1) * each; ++i) {
        if (shares_[i] < kNegligible) continue;
        const Node& node = nodes_[i];
        const double z = node.residual * node.inverse_sd;
        double pull = seen == kMeasured ? z : 0;
        if (seen > kGap) pull = -side * log_cdf(side * z).second;
        const double bend = 0.5 * (pull * z - (seen == kMeasured ? 1 : 0));
        visit(lines_[l], node, shares_[i], pull * node.inverse_sd,
              bend * node.inverse_sd * node.inverse_sd);
      }
    }
  }

  // The points move with the term's mean and root. `out` begins at the tilt's score.
  void add_term(Index i, const double* slopes, Index stride, double* out) const {
    const Index n_lines = std::ssize(rule_->across);
    Vector in_mean;
    Matrix in_root;
    std::fill_n(in_mean.data(), m_, 0.0);
    std::fill_n(in_root.data(), m_ * m_, 0.0);
    double share = 0;
    for (Index r = 0; r < n_lines; ++r) {
      const Line& line = lines_[i * n_lines + r];
      if (line.share == 0) continue;
      share += line.share;
      for (Index a = 0; a < m_; ++a) {
        const double gain = in_.gains[line.reading * m_ + a];
        double sum = 0;
        double moment = 0;
        double tilt = 0;
        for (Index j = 0, p = (i * n_lines + r) * length_; j < length_; ++j, ++p) {
          const double in_level = in_scatter_[p] * at_.scatter;
          const double in_t =
              in_value_[p] * (slopes[a * stride + p] - gain) + in_level * at_.tilt[a];
          sum += in_t;
          moment += in_t * (j - 0.5 * (length_ - 1));
          tilt += in_level * line.at(a, j);
        }
        out[a] += tilt;
        in_mean[a] += sum;
        in_root[a * m_] += moment * rule_->step;
        for (Index b = 1; b < m_; ++b) in_root[a * m_ + b] += sum * rule_->middles[r * m_ + b];
      }
    }
    if (share == 0) return;
    const Index count = all_.n_components_;
    const Index k = i % count;
    double* means = out + m_ + count;
    out[m_ + k] += share;
    terms_[i].add_gradient(share, in_mean.data(), in_root.data(), means + k * m_,
                           means + count * m_ + k * m_ * m_);
  }

  void describe_given_x(const double* values, double* out) const {
    double top = kNever;
    for (const Line& line : lines_) top = std::max(top, line.log_weight);
    std::vector<double> along(rule_->along.size());
    std::ranges::transform(rule_->along, along.begin(), [](double w) { return std::exp(w); });
    double total = 0;
    for (Index l = 0; l < std::ssize(lines_); ++l) {
      for (Index q = 0; q < in_.width; ++q) {
        const double own = in_.log_weights[lines_[l].reading * in_.width + q];
        const double of_line = std::exp(lines_[l].log_weight - top + own);
        for (Index j = 0; j + 2 < length_; ++j) {
          const Node& node = nodes_[(l * (length_ - 2) + j) * in_.width + q];
          const double weight = of_line * along[j];
          const double z = node.residual * node.inverse_sd;
          const double tail = normal_cdf(-std::abs(z));
          total += weight;
          out[1] += weight * (z < 0 ? tail : 1 - tail);
          out[2] += weight * (z < 0 ? 1 - tail : tail);
          out[3] += weight * mean_at(values, node.point);
        }
      }
    }
    out[0] = top + std::log(total);
    for (Index c = 1; c < 4; ++c) out[c] /= total;
  }

  const Quadrature& all_;
  const Readings& in_;
  const Parameters& at_;
  Index m_;
  Index row_ = 0;
  Index length_ = 0;  // points in a line
  Index n_terms_ = 0;
  const Rule* rule_ = nullptr;
  std::vector<Term> terms_;
  std::vector<Line> lines_;
  std::vector<double> curve_;   // by point: f + gainᵀ (x − t)
  std::vector<double> growth_;  // by point: the factor on the scatter's variance
  std::vector<double> in_value_;
  std::vector<double> in_scatter_;
  std::vector<Node> nodes_;
  std::vector<double> shares_;
};

Quadrature::Quadrature(Readings readings, Index n_components, std::vector<Rule> rules,
                       std::vector<Index> row_rules, std::vector<double> turns)
    : readings_(std::move(readings)),
      n_components_(n_components),
      rules_(std::move(rules)),
      row_rules_(std::move(row_rules)),
      turns_(std::move(turns)),
      first_points_(1, 0) {
  for (Index row = 0; row < n_rows(); ++row) {
    const Rule& rule = rules_[row_rules_[row]];
    const Index terms = (readings_.first[row + 1] - readings_.first[row]) * n_components;
    first_points_.push_back(first_points_.back() +
                            terms * std::ssize(rule.across) * (std::ssize(rule.along) + 2));
  }
}

template <class Visit>
void Quadrature::visit_rows(const Parameters& at, Visit visit) const {
  const double cost = kPointCost * first_points_.back() * readings_.width;
  parallel::for_blocks(ceil_div(n_rows(), kBlockRows), cost, [&](Index block, int) {
    Row row(*this, at);
    for (Index i = block * kBlockRows; i < std::min((block + 1) * kBlockRows, n_rows()); ++i) {
      row.set(i);
      visit(row, i);
    }
  });
}

void Quadrature::place(const Parameters& at, double* points) const {
  visit_rows(at, [&](const Row& row, Index) { row.place(points); });
}

void Quadrature::scores(const Parameters& at, const double* values, const double* slopes,
                        Index n_params, double* out) const {
  visit_rows(at, [&](Row& row, Index i) {
    row.scores(values, slopes, n_params, out + i * score_size(n_params));
  });
}

void Quadrature::describe(const Parameters& at, const double* values, double* out) const {
  visit_rows(at, [&](Row& row, Index i) { row.describe(values, out + i * description_size()); });
}

}  // namespace mmdkit::curve
