// The per-row work of a mixture's likelihood; simd/fit_ops.hpp defines the terms.
#pragma once

#include <algorithm>

#include "simd/bumps.hpp"

namespace mmdkit::simd {

// As with_dim, and further, since these loops are all of a large mixture's cost.
template <Index Most = 10, class Body>
MMDKIT_INLINE void with_noisy_dim(Index dim, Body&& body) {
  if constexpr (Most == 0) {
    body(dim);
  } else if (dim == Most) {
    body(std::integral_constant<Index, Most>{});
  } else {
    with_noisy_dim<Most - 1>(dim, body);
  }
}

// Loads a vector of rows: the covariance A, the whitened exact columns v, and the residual r of the
// noisy columns given them. Returns vᵀv.
template <class Dim>
MMDKIT_INLINE Vec load_term(Dim d, const TermBlock& block, const GaussianTerm& term, Index row,
                            Vec* a, Vec* r, Vec* v) {
  const double* values = block.values + row;
  for (Index e = 0; e < triangle(d); ++e) {
    a[e] = load(block.noise + e * kBumpRows + row) + term.covariance[e];
  }
  for (Index i = 0; i < d; ++i) r[i] = load(values + i * kBumpRows) - term.mean[i];
  Vec square{};
  for (Index j = 0; j < block.exact; ++j) {
    Vec white = load(values + (d + j) * kBumpRows) - term.mean[d + j];
    for (Index l = 0; l < j; ++l) white -= term.root[triangle(j) + l] * v[l];
    v[j] = white *= term.root[triangle(j) + j];
    square += white * white;
    for (Index i = 0; i < d; ++i) r[i] -= term.gain[j * d + i] * white;
  }
  return square;
}

inline void term_exponents(const TermBlock& block, const GaussianTerm* terms, Index n_terms,
                           double* exponents, double* norms) {
  constexpr Index kSafeProduct = 6;  // so many pivots cannot overflow
  std::vector<Vec> v(block.exact);
  with_noisy_dim(block.noisy, [&](auto d) {
    auto a = scratch<2>(d);
    auto r = scratch<1>(d);
    auto column = scratch<1>(d);
    for (Index t = 0; t < n_terms; ++t) {
      const GaussianTerm term = terms[t];
      for (Index row = 0; row < block.count; row += kLanes) {
        Vec square = load_term(d, block, term, row, a.data(), r.data(), v.data());
        Vec product = splat(1);
#pragma GCC unroll 10
        for (Index k = 0; k < d; ++k) {  // Gaussian elimination
          const Vec inverse = 1.0 / max(a[triangle(k) + k], splat(1e-40));
          square += r[k] * r[k] * inverse;
          product *= inverse;
          if (k % kSafeProduct == kSafeProduct - 1) {
            square -= log(max(product, splat(1e-300)));
            product = splat(1);
          }
#pragma GCC unroll 10
          for (Index i = k + 1; i < d; ++i) {
            column[i] = a[triangle(i) + k];
            const Vec ratio = column[i] * inverse;
            r[i] -= ratio * r[k];
#pragma GCC unroll 10
            for (Index j = k + 1; j <= i; ++j) a[triangle(i) + j] -= ratio * column[j];
          }
        }
        store(exponents + t * kBumpRows + row, term.log_height - 0.5 * square);
        store(norms + t * kBumpRows + row, sqrt(product));
      }
    }
  });
}

inline void normalise_terms(double* exponents, const double* norms, Index n_terms, Index count,
                            double* background, double* log_density) {
  constexpr Index kVectors = kBumpRows / kLanes;
  std::array<Vec, kVectors> top{};
  std::array<Vec, kVectors> total{};
  const Index vectors = count / kLanes;
  const auto at = [](auto* array, Index t, Index v) { return array + t * kBumpRows + v * kLanes; };
  for (Index v = 0; v < vectors; ++v) top[v] = load(at(background, 0, v));
  for (Index t = 0; t < n_terms; ++t) {
    for (Index v = 0; v < vectors; ++v) top[v] = max(top[v], load(at(exponents, t, v)));
  }
  for (Index v = 0; v < vectors; ++v) {
    total[v] = exp(load(at(background, 0, v)) - top[v]);
    store(at(background, 0, v), total[v]);
  }
  for (Index t = 0; t < n_terms; ++t) {
    for (Index v = 0; v < vectors; ++v) {
      const Vec value = load(at(norms, t, v)) * exp(load(at(exponents, t, v)) - top[v]);
      store(at(exponents, t, v), value);
      total[v] += value;
    }
  }
  for (Index v = 0; v < vectors; ++v) {
    total[v] = max(total[v], splat(1e-290));
    store(at(log_density, 0, v), top[v] + log(total[v]));
    total[v] = 1.0 / total[v];
    store(at(background, 0, v), load(at(background, 0, v)) * total[v]);
  }
  for (Index t = 0; t < n_terms; ++t) {
    for (Index v = 0; v < vectors; ++v) {
      const Vec share = load(at(exponents, t, v)) * total[v];
      store(at(exponents, t, v), share < kNegligible ? Vec{} : share);
    }
  }
}

// Leaves −P in `a`, and in `g` the gradient of the log density in the mean of the noisy columns.
template <class Dim>
MMDKIT_INLINE void solve_term(Dim d, Vec* a, const Vec* r, Vec* g) {
  sweep(d, a, g);
  for (Index i = 0; i < d; ++i) {
    g[i] = -a[lower(i, 0)] * r[0];
    for (Index j = 1; j < d; ++j) g[i] -= a[lower(i, j)] * r[j];
  }
}

inline void add_term_sums(const TermBlock& block, const GaussianTerm* terms, Index n_terms,
                          const double* shares, const double* weights, double* sums,
                          double* pulls) {
  const Index exact = block.exact;
  const Index dim = block.noisy + exact;
  // The exact columns' gradient, its sums, and its products with the whole gradient.
  std::vector<Vec> v(exact);
  std::vector<Vec> exact_first(exact);
  std::vector<Vec> exact_second(triangle(dim) - triangle(block.noisy));
  with_noisy_dim(block.noisy, [&](auto d) {
    auto a = scratch<2>(d);
    auto r = scratch<1>(d);
    auto g = scratch<1>(d);
    auto first = scratch<1>(d);
    auto second = scratch<2>(d);
    auto precision = scratch<2>(d);
    for (Index t = 0; t < n_terms; ++t, sums += term_sums_size(dim, d)) {
      const GaussianTerm term = terms[t];
      Vec total{};
      bool started = false;
      for (Index row = 0; row < block.count; row += kLanes) {
        const Vec share = load(shares + t * kBumpRows + row) * load(weights + row);
        if (sum(share) == 0) continue;
        if (!started) {
          started = true;
          std::fill_n(first.data(), Index{d}, Vec{});
          std::fill_n(second.data(), triangle(d), Vec{});
          std::fill_n(precision.data(), triangle(d), Vec{});
          std::fill(exact_first.begin(), exact_first.end(), Vec{});
          std::fill(exact_second.begin(), exact_second.end(), Vec{});
        }
        load_term(d, block, term, row, a.data(), r.data(), v.data());
        solve_term(d, a.data(), r.data(), g.data());
        total += share;
        for (Index i = 0; i < d; ++i) {
          const Vec pull = share * g[i];
          first[i] += pull;
          if (pulls != nullptr) add_to(pulls + i * kBumpRows + row, pull);
          for (Index j = 0; j <= i; ++j) {
            second[triangle(i) + j] += pull * g[j];
            precision[triangle(i) + j] -= share * a[triangle(i) + j];
          }
        }
        for (Index j = exact - 1; j >= 0; --j) {
          for (Index i = 0; i < d; ++i) v[j] -= term.gain[j * d + i] * g[i];
          v[j] *= term.root[triangle(j) + j];
          for (Index l = 0; l < j; ++l) v[l] -= term.root[triangle(j) + l] * v[j];
        }
        Vec* products = exact_second.data();
        for (Index j = 0; j < exact; ++j) {
          const Vec pull = share * v[j];
          exact_first[j] += pull;
          if (pulls != nullptr) add_to(pulls + (d + j) * kBumpRows + row, pull);
          for (Index i = 0; i < d; ++i) *products++ += pull * g[i];
          for (Index l = 0; l <= j; ++l) *products++ += pull * v[l];
        }
      }
      if (!started) continue;
      double* to = sums;
      *to++ += sum(total);
      for (Index i = 0; i < d; ++i) *to++ += sum(first[i]);
      for (const Vec& entry : exact_first) *to++ += sum(entry);
      for (Index e = 0; e < triangle(d); ++e) *to++ += sum(second[e]);
      for (const Vec& entry : exact_second) *to++ += sum(entry);
      for (Index e = 0; e < triangle(d); ++e) *to++ += sum(precision[e]);
    }
  });
}

inline void term_scores(const TermBlock& block, const GaussianTerm& term, const double* shares,
                        double* scores, double* precisions) {
  with_noisy_dim(block.noisy, [&](auto d) {
    auto a = scratch<2>(d);
    auto r = scratch<1>(d);
    auto g = scratch<1>(d);
    for (Index row = 0; row < kBumpRows; row += kLanes) {
      const Vec share = row < block.count ? load(shares + row) : Vec{};
      load_term(d, block, term, row, a.data(), r.data(), nullptr);
      solve_term(d, a.data(), r.data(), g.data());
      store(scores + row, splat(1));
      // A row that the term does not reach could overflow.
      for (Index i = 0; i < d; ++i) g[i] = share > 0 ? g[i] : Vec{};
      for (Index i = 0; i < d; ++i) {
        store(scores + (1 + i) * kBumpRows + row, g[i]);
        for (Index j = 0; j <= i; ++j) {
          const Index e = triangle(i) + j;
          store(scores + (1 + d + e) * kBumpRows + row, (i == j ? 0.5 : 1) * (g[i] * g[j] + a[e]));
          store(precisions + e * kBumpRows + row, -a[e]);
        }
      }
    }
  });
}

// Two columns of `a` meet four of `b`, which keeps eight sums in registers.
inline void add_gram(const double* a, Index n_a, const double* b, Index n_b, const double* weights,
                     double* out, Index stride) {
  constexpr Index kTile = 4;
  constexpr Index kVectors = kBumpRows / kLanes;
  std::array<std::array<Vec, kVectors>, 2> left{};
  for (Index i = 0; i < n_a; i += 2) {
    const Index rows = std::min<Index>(n_a - i, 2);
    for (Index r = 0; r < rows; ++r) {
      for (Index v = 0; v < kVectors; ++v) {
        left[r][v] = load(a + (i + r) * kBumpRows + v * kLanes) * load(weights + v * kLanes);
      }
    }
    for (Index j = 0; j < n_b; j += kTile) {
      std::array<const double*, kTile> right{};
      for (Index c = 0; c < kTile; ++c) right[c] = b + std::min(j + c, n_b - 1) * kBumpRows;
      std::array<std::array<Vec, kTile>, 2> totals{};
      for (Index v = 0; v < kVectors; ++v) {
        for (Index c = 0; c < kTile; ++c) {
          const Vec entry = load(right[c] + v * kLanes);
          totals[0][c] += left[0][v] * entry;
          totals[1][c] += left[1][v] * entry;
        }
      }
      for (Index c = 0; c < kTile; ++c) {
        if (j + c == n_b) break;
        out[(j + c) * stride + i] += sum(totals[0][c]);
        if (rows == 2) out[(j + c) * stride + i + 1] += sum(totals[1][c]);
      }
    }
  }
}

}  // namespace mmdkit::simd
