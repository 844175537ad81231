// The curvature of a mixture's likelihood, by Louis's formula. With γ a term's share of a row, s
// its score, H its Hessian, and z = Σ γ s the row's score,
//
//   information = Σ z zᵀ − Σ γ (H + s sᵀ).
//
// The sums are taken in each component's log weight, mean, covariance and shift, and are then
// carried to θ. Rows are sorted by component, so that a block touches few pairs of them.
#include <algorithm>
#include <cmath>
#include <numeric>

#include "likelihood/likelihood.hpp"
#include "parallel/blocks.hpp"

namespace mmdkit::likelihood {
namespace {

using Eigen::MatrixXd;
using Eigen::VectorXd;
using Column = Eigen::Matrix<double, kBumpRows, 1>;
using View = Eigen::Map<const MatrixXd>;

// A pair of components is skipped in a block where no row's two shares have a larger product.
constexpr double kNegligiblePair = 1e-7;

// Where the sums are. For each component, with p the triangle of P and v = (1, u): Σ γ s sᵀ, Σ γ p
// pᵀ, Σ γ p sᵀ and Σ γ (p ⊗ v) vᵀ. Then Σ zₖ zₗᵀ for each pair k ≥ l.
struct Places {
  Index count;
  Index dim;
  Index q;

  [[nodiscard]] Index moments() const { return 1 + dim + triangle(dim); }
  [[nodiscard]] Index size() const { return moments() + dim * q; }
  [[nodiscard]] Index products() const { return triangle(dim) * (q + 1); }
  [[nodiscard]] Index own(Index k) const {
    return k * (size() * size() + triangle(dim) * (triangle(dim) + size()) + products() * (q + 1));
  }
  [[nodiscard]] Index fourth(Index k) const { return own(k) + size() * size(); }
  [[nodiscard]] Index third(Index k) const { return fourth(k) + triangle(dim) * triangle(dim); }
  [[nodiscard]] Index second(Index k) const { return third(k) + triangle(dim) * size(); }
  [[nodiscard]] Index pair(Index k, Index l) const {
    return own(count) + lower(k, l) * size() * size();
  }
};

// Fills the upper triangle, and a little more.
void add_symmetric(const double* columns, Index count, const double* weights, double* out) {
  constexpr Index kPanel = 8;
  for (Index j = 0; j < count; j += kPanel) {
    const Index end = std::min(j + kPanel, count);
    simd::active().fit->add_gram(columns, end, columns + j * kBumpRows, end - j, weights,
                                 out + j * count, count);
  }
}

MatrixXd symmetric(const double* upper, Index count) {
  return View(upper, count, count).selfadjointView<Eigen::Upper>();
}

// A site's log density is not quadratic in the mean. Along its direction v, with third and fourth
// derivatives f₃ and f₄, H gains f₃ (a bᵀ + b aᵀ) + f₄ b bᵀ. Here b moves the covariance by ½ v vᵀ,
// and a moves the mean by v and the covariance by g vᵀ.
void add_bends(const Places& at, const MatrixXd& bends, const MatrixXd& scores,
               const MatrixXd& design, const Column& weights, double* out) {
  thread_local MatrixXd a;
  thread_local MatrixXd b;
  for (Index first = 0; first < bends.cols(); first += simd::site_bends_size(at.dim)) {
    const auto column = [&](Index i) -> Column {
      return (weights.array() > 0).select(bends.col(first + i), 0);
    };
    const Column third = column(at.dim);
    if (third.isZero(0)) continue;
    a.setZero(kBumpRows, at.size());
    b.setZero(kBumpRows, at.size());
    for (Index i = 0; i < at.dim; ++i) {
      const Column v = column(i);
      a.col(1 + i) = v;
      a.middleCols(at.moments() + i * at.q, at.q) = v.asDiagonal() * design.rightCols(at.q);
      for (Index j = 0; j <= i; ++j) {
        const double half = i == j ? 0.5 : 1;
        const Column other = column(j);
        b.col(1 + at.dim + lower(i, j)) = half * v.cwiseProduct(other);
        a.col(1 + at.dim + lower(i, j)) =
            half * (v.cwiseProduct(scores.col(1 + j)) + other.cwiseProduct(scores.col(1 + i)));
      }
    }
    a = third.asDiagonal() * a + (column(at.dim + 1) / 2).asDiagonal() * b;
    simd::active().fit->add_gram(a.data(), at.size(), b.data(), at.size(), weights.data(), out,
                                 at.size());
    simd::active().fit->add_gram(b.data(), at.size(), a.data(), at.size(), weights.data(), out,
                                 at.size());
  }
}

void add_block(const Rows& rows, const Terms& terms, const Places& at, Terms::Block& block,
               double* out) {
  const simd::FitOps& ops = *simd::active().fit;
  const Eigen::Map<const Column> weights(rows.weights(block.index));
  const Index size = at.size();
  thread_local MatrixXd totals;
  thread_local MatrixXd own;
  thread_local MatrixXd design;
  thread_local MatrixXd products;
  totals.resize(kBumpRows, at.count * size);
  own.resize(kBumpRows, size);
  products.resize(kBumpRows, at.products());
  design.resize(kBumpRows, at.q + 1);
  design.col(0).setOnes();
  design.rightCols(at.q) = View(rows.covariates(block.index), kBumpRows, at.q);

  std::vector<Index> active;
  terms.visit_scores(block, [&](Index term, const double* shares, const MatrixXd& scores,
                                const MatrixXd& precisions) {
    const Index k = term % at.count;
    if (std::find(active.begin(), active.end(), k) == active.end()) {
      active.push_back(k);
      totals.middleCols(k * size, size).setZero();
    }
    own.leftCols(at.moments()) = scores;
    for (Index i = 0; i < at.dim; ++i) {
      own.middleCols(at.moments() + i * at.q, at.q) =
          scores.col(1 + i).asDiagonal() * design.rightCols(at.q);
    }
    for (Index e = 0; e < triangle(at.dim); ++e) {
      products.middleCols(e * (at.q + 1), at.q + 1) = precisions.col(e).asDiagonal() * design;
    }
    for (Index c = 0; c < size; ++c) {
      ops.add_product(1, shares, &own(0, c), kBumpRows, &totals(0, k * size + c));
    }
    const Column weighted = weights.cwiseProduct(Eigen::Map<const Column>(shares));
    if (weighted.sum() <= kNegligiblePair * weights.sum() / kBumpRows) return;
    add_symmetric(own.data(), size, weighted.data(), out + at.own(k));
    add_symmetric(precisions.data(), precisions.cols(), weighted.data(), out + at.fourth(k));
    ops.add_gram(precisions.data(), precisions.cols(), own.data(), size, weighted.data(),
                 out + at.third(k), precisions.cols());
    ops.add_gram(products.data(), at.products(), design.data(), at.q + 1, weighted.data(),
                 out + at.second(k), at.products());
    if (!rows.has_sites(block.index)) return;
    thread_local MatrixXd bends;
    terms.bends(term, block, bends);
    add_bends(at, bends, scores, design, weighted, out + at.own(k));
  });
  for (const Index k : active) {
    const double* left = &totals(0, k * size);
    for (const Index l : active) {
      if (l > k || totals.col(k * size).dot(totals.col(l * size)) < kNegligiblePair) continue;
      if (l == k) {
        add_symmetric(left, size, weights.data(), out + at.pair(k, k));
      } else {
        ops.add_gram(left, size, &totals(0, l * size), size, weights.data(), out + at.pair(k, l),
                     size);
      }
    }
  }
}

// −Σ γ (H + s sᵀ) of one component, in two parts. In changes a, b of a Gaussian's mean and A, B of
// its covariance, −H has the expectation aᵀP b + ½ tr(P A P B). The rest is aᵀP B g + bᵀP A g +
// tr(A P B (g gᵀ − P)).
std::pair<MatrixXd, MatrixXd> missing_information(const Places& at, const double* totals, Index k) {
  MatrixXd expected = -symmetric(totals + at.own(k), at.size());
  expected(0, 0) = 0;
  MatrixXd rest = MatrixXd::Zero(at.size(), at.size());
  const View second(totals + at.second(k), at.products(), at.q + 1);
  const View third(totals + at.third(k), triangle(at.dim), at.size());
  const MatrixXd fourth = symmetric(totals + at.fourth(k), triangle(at.dim));
  const auto mean = [&](Index i, Index a) {
    return a == 0 ? 1 + i : at.moments() + i * at.q + a - 1;
  };
  const auto spread = [&](Index i, Index j) { return 1 + at.dim + lower(i, j); };
  // An entry off the diagonal stands for both of its places, so every (i, j) and (m, n) is visited.
  for (Index i = 0; i < at.dim; ++i) {
    for (Index m = 0; m < at.dim; ++m) {
      for (Index a = 0; a <= at.q; ++a) {
        for (Index b = 0; b <= at.q; ++b) {
          expected(mean(i, a), mean(m, b)) += second(lower(i, m) * (at.q + 1) + a, b);
        }
        for (Index n = 0; n < at.dim; ++n) {
          rest(mean(i, a), spread(m, n)) += third(lower(i, m), mean(n, a));
          rest(spread(m, n), mean(i, a)) += third(lower(i, m), mean(n, a));
        }
      }
      for (Index j = 0; j < at.dim; ++j) {
        for (Index n = 0; n < at.dim; ++n) {
          expected(spread(i, j), spread(m, n)) += fourth(lower(i, m), lower(j, n)) / 2;
          rest(spread(i, j), spread(m, n)) += (j == n ? 2 : 1) * third(lower(i, m), spread(j, n));
        }
      }
    }
  }
  return {expected, rest};
}

// The derivative of a component's log weight, mean and covariance, and the places in θ that they
// and the shift depend on. Here θ has K log weights in place of its K − 1 log odds.
struct Chain {
  MixtureLayout single;  // of this component alone
  const Projection& projection;
  Index dim;  // of the rows
  VectorXd theta;
  MatrixXd jacobian;
  std::vector<Index> places;
  std::vector<Index> sds;  // in `places`

  Chain(const Rows& rows, const Estimate& at, Index k)
      : single{1, at.layout.mixed, at.layout.dim, 0},
        projection(rows.projection()),
        dim(rows.dim()),
        theta(single.size()),
        places{k} {
    const MixtureLayout& layout = at.layout;
    for (Index j = 0; j < layout.own_size(); ++j)
      places.push_back(1 + layout.component_begin(k) + j);
    for (Index j = layout.line_begin(); j < layout.size(); ++j) places.push_back(1 + j);
    for (Index j = 0; j < theta.size(); ++j) theta[j] = at.theta[places[1 + j] - 1];
    for (const Index j : single.sds()) sds.push_back(1 + j);

    const models::Tangents t = tangents(theta);
    jacobian.setZero(1 + dim + triangle(dim), 1 + theta.size());
    jacobian(0, 0) = 1;
    jacobian.block(1, 1, dim, theta.size()) = t.mean;
    for (Index i = 0; i < dim; ++i) {
      for (Index j = 0; j <= i; ++j) {
        jacobian.row(1 + dim + lower(i, j)).tail(theta.size()) =
            t.left.row(i).cwiseProduct(t.right.row(j)) + t.left.row(j).cwiseProduct(t.right.row(i));
      }
    }
  }

  [[nodiscard]] models::Tangents tangents(const VectorXd& at) const {
    return projection(single.tangents(at.data(), single.components(at.data()), 0, true));
  }

  // The gradient in the mean and the covariance, times their own second derivatives. That gradient
  // is held still, so this takes no pass over the rows. The Jacobian is a polynomial, of degree two
  // at most in any one parameter, which a central difference gets right whatever its step.
  [[nodiscard]] MatrixXd bending(const double* scores) const {
    const Eigen::Map<const VectorXd> pull(scores + 1, dim);
    MatrixXd spread(dim, dim);
    for (Index i = 0; i < dim; ++i) {
      for (Index j = 0; j < dim; ++j)
        spread(i, j) = scores[1 + dim + lower(i, j)] / (i == j ? 1 : 2);
    }
    MatrixXd found(theta.size(), theta.size());
    for (Index j = 0; j < theta.size(); ++j) {
      const bool sd = std::binary_search(sds.begin(), sds.end(), 1 + j);
      const double square = theta[j] * theta[j];
      const auto slopes = [&](double side) {
        VectorXd moved = theta;
        moved[j] = sd ? std::sqrt(square + 1 + side) : theta[j] + side;
        return tangents(moved).slopes(pull, spread);
      };
      found.col(j) = (slopes(1) - slopes(-1)) / 2;
    }
    return (found + found.transpose()) / 2;
  }

  // From a matrix with a column for each moment and shift, to the transpose of one in `places`.
  [[nodiscard]] MatrixXd carry(const MatrixXd& sums) const {
    const Index q = (sums.cols() - jacobian.rows()) / dim;
    MatrixXd out(jacobian.cols() + single.dim * q, sums.rows());
    out.topRows(jacobian.cols()).noalias() =
        jacobian.transpose() * sums.leftCols(jacobian.rows()).transpose();
    if (projection.whole()) {
      out.bottomRows(dim * q) = sums.rightCols(dim * q).transpose();
    } else {
      const MatrixXd lifted =
          View(sums.rightCols(dim * q).data(), sums.rows() * q, dim) * projection.matrix;
      out.bottomRows(single.dim * q) = View(lifted.data(), sums.rows(), single.dim * q).transpose();
    }
    return out;
  }
};

// Log weight k moves by δₖₗ − wₗ with the log odds of component l.
MatrixXd in_log_odds(MatrixXd& matrix, const VectorXd& weights) {
  const Index count = weights.size();
  matrix.leftCols(count) -= matrix.leftCols(count).rowwise().sum().eval() * weights.transpose();
  matrix.topRows(count) -= weights * matrix.topRows(count).colwise().sum().eval();
  return matrix.bottomRightCorner(matrix.rows() - 1, matrix.cols() - 1);
}

Rows sorted_by_component(const Likelihood& likelihood, const Estimate& at) {
  const Index n = likelihood.rows().size();
  VectorXd unused(n);
  RowMatrix memberships(n, at.layout.n_components);
  likelihood.posterior(at, unused.data(), unused.data(), memberships.data());
  std::vector<Index> keys(n);  // the likeliest component, and then the next
  for (Index row = 0; row < n; ++row) {
    Index first = 0;
    Index second = 0;
    memberships.row(row).maxCoeff(&first);
    memberships(row, first) = 0;
    memberships.row(row).maxCoeff(&second);
    keys[row] = first * memberships.cols() + second;
  }
  std::vector<Index> order(n);
  std::iota(order.begin(), order.end(), 0);
  std::stable_sort(order.begin(), order.end(), [&](Index a, Index b) { return keys[a] < keys[b]; });
  return likelihood.rows().take(order, nullptr);
}

Curvature curvature_of(const Rows& rows, const Estimate& at, const VectorXd& floor) {
  const Terms terms(rows, at, floor, true);
  const Index count = at.layout.n_components;
  const Places places{count, rows.dim(), rows.n_covariates()};
  const Index size = places.size();
  const double effort = 3.0 * size * size / (count * triangle(rows.dim()));
  const auto totals =
      terms.walk(places.pair(count, 0), effort, [&](Terms::Block& block, double* partial) {
        add_block(rows, terms, places, block, partial);
      });

  std::vector<Chain> chains;
  chains.reserve(count);
  for (Index k = 0; k < count; ++k) chains.emplace_back(rows, at, k);
  std::vector<MatrixXd> pairs(triangle(count));
  std::vector<MatrixXd> expected(count);
  std::vector<MatrixXd> rest(count);
  parallel::for_blocks(count, 0.2 * count * count * size * size * size, [&](Index k, int) {
    for (Index l = 0; l <= k; ++l) {
      const double* sums = &totals[places.pair(k, l)];
      if (*sums == 0) continue;
      const MatrixXd pair = l == k ? symmetric(sums, size) : MatrixXd(View(sums, size, size));
      pairs[lower(k, l)] = chains[k].carry(chains[l].carry(pair));
    }
    const Chain& chain = chains[k];
    const auto parts = missing_information(places, totals.data(), k);
    expected[k] = chain.carry(chain.carry(parts.first));
    rest[k] = chain.carry(chain.carry(parts.second));
    const VectorXd gradient = symmetric(&totals[places.own(k)], size).col(0);
    rest[k].block(1, 1, chain.theta.size(), chain.theta.size()) -= chain.bending(gradient.data());
  });
  MatrixXd scores = MatrixXd::Zero(1 + at.layout.size(), 1 + at.layout.size());
  for (Index k = 0; k < count; ++k) {
    for (Index l = 0; l <= k; ++l) {
      const MatrixXd& pair = pairs[lower(k, l)];
      if (pair.size() == 0) continue;
      scores(chains[k].places, chains[l].places) += pair;
      if (l < k) scores(chains[l].places, chains[k].places) += pair.transpose();
    }
  }
  MatrixXd information = scores;
  VectorXd shortfalls = VectorXd::Zero(scores.rows());
  for (Index k = 0; k < count; ++k) {
    information(chains[k].places, chains[k].places) += expected[k] + rest[k];
    for (const Index j : chains[k].sds) shortfalls[chains[k].places[j]] -= rest[k](j, j);
  }
  const VectorXd& weights = terms.components().weights;
  return {in_log_odds(information, weights), in_log_odds(scores, weights),
          shortfalls.tail(at.layout.size())};
}

}  // namespace

void Likelihood::visit_row_scores(const Estimate& at, const ScoreVisit& visit) const {
  const Terms terms(rows_, at, floor_, true);
  const Index count = at.layout.n_components;
  const Index q = rows_.n_covariates();
  std::vector<Chain> chains;
  chains.reserve(count);
  for (Index k = 0; k < count; ++k) chains.emplace_back(rows_, at, k);
  terms.walk(0, 4, [&](Terms::Block& block, double*) {
    MatrixXd found = MatrixXd::Zero(kBumpRows, 1 + at.layout.size());
    MatrixXd own(kBumpRows, terms.score_size() + rows_.dim() * q);
    const View covariates(rows_.covariates(block.index), kBumpRows, q);
    terms.visit_scores(
        block, [&](Index term, const double* shares, const MatrixXd& moments, const MatrixXd&) {
          own.leftCols(moments.cols()) = Eigen::Map<const Column>(shares).asDiagonal() * moments;
          for (Index i = 0; i < rows_.dim(); ++i) {
            own.middleCols(moments.cols() + i * q, q) = own.col(1 + i).asDiagonal() * covariates;
          }
          const Chain& chain = chains[term % count];
          const MatrixXd carried = chain.carry(own);
          for (Index j = 0; j < carried.rows(); ++j) found.col(chain.places[j]) += carried.row(j);
        });
    const VectorXd inlier = found.leftCols(count).rowwise().sum();
    for (Index k = 1; k < count; ++k) found.col(k) -= terms.components().weights[k] * inlier;
    visit(block.index * kBumpRows, found.topRightCorner(block.size, at.layout.size()));
  });
}

Curvature Likelihood::curvature(const Estimate& at) const {
  constexpr Index kWorthSorting = 40;  // parameters
  if (at.layout.line_begin() < kWorthSorting || at.layout.n_components == 1) {
    return curvature_of(rows_, at, floor_);
  }
  return curvature_of(sorted_by_component(*this, at), at, floor_);
}

}  // namespace mmdkit::likelihood
