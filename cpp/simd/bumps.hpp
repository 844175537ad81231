// Gaussian bumps with per-row covariances: the closed form of the exact solver.
#pragma once

#include <algorithm>

#include "simd/fit_ops.hpp"
#include "simd/math.hpp"
#include "simd/small_dim.hpp"

namespace mmdkit::simd {

// Applies a node to a vector of rows: r = value − noise mean, and v = noise covariance.
template <class Dim>
MMDKIT_INLINE void apply_node(Dim d, const BumpBlock& block, const NoiseNode& node, Index row,
                              Vec* work, double* r, double* v) {
  const auto at = [row](const double* array, Index k) { return load(array + k * kBumpRows + row); };
  for (Index i = 0; i < d; ++i) {
    // work = row i of W (N ∘ scale)
    for (Index j = 0; j <= i; ++j) {
      work[j] = Vec{};
      for (Index k = 0; k <= i; ++k) {
        work[j] += block.map[lower(i, k)] * node.scale[lower(k, j)] * at(block.noise, lower(k, j));
      }
    }
    for (Index j = 0; j <= i; ++j) {
      Vec entry{};
      for (Index k = 0; k <= j; ++k) entry += work[k] * block.map[lower(j, k)];
      store(v + lower(i, j) * kBumpRows + row, entry);
    }
    Vec residual = at(block.values, i);
    for (Index k = 0; node.bias != nullptr && k <= i; ++k) {
      for (Index j = 0; j < d; ++j) {
        residual -= block.map[lower(i, k)] * node.bias[j] * at(block.roots, k * d + j);
      }
    }
    store(r + i * kBumpRows + row, residual);
  }
}

// Replaces A by −A⁻¹ with the sweep operator, and returns 1 / |A|.
template <class Dim>
MMDKIT_INLINE Vec sweep(Dim d, Vec* a, Vec* column) {
  Vec inverse_determinant = splat(1);
  for (Index k = 0; k < d; ++k) {
    const Vec inverse = 1.0 / max(a[lower(k, k)], splat(1e-60));
    inverse_determinant *= inverse;
    for (Index i = 0; i < d; ++i) column[i] = a[lower(i, k)];
#pragma GCC unroll 10
    for (Index i = 0; i < d; ++i) {
      const Vec ratio = column[i] * inverse;
      for (Index j = 0; j <= i; ++j) a[triangle(i) + j] -= ratio * column[j];
    }
    for (Index i = 0; i < d; ++i) a[lower(i, k)] = column[i] * inverse;
    a[lower(k, k)] = -inverse;
  }
  return inverse_determinant;
}

// For every node, bump and vector of rows, calls
// visit(slot, row, height · |A|^(−½), ½ rᵀA⁻¹r, A⁻¹r, −A⁻¹).
template <class Dim, class Visit>
MMDKIT_INLINE void walk_bumps(Dim d, const BumpBlock& block, Visit visit) {
  auto a = scratch<2>(d);
  auto r = scratch<1>(d);
  auto solved = scratch<1>(d);
  thread_local std::vector<double> buffer;
  buffer.resize((d + triangle(d)) * kBumpRows);
  double* residuals = buffer.data();
  double* noise = residuals + d * kBumpRows;
  const Index count = block.count;

  for (const NoiseNode* node = block.nodes; node != block.nodes + block.n_nodes; ++node) {
    for (Index row = 0; row < count; row += kLanes) {
      apply_node(d, block, *node, row, r.data(), residuals, noise);
    }
    for (Index index = 0; index < block.n_bumps; ++index) {
      const Bump bump = block.bumps[index];
      const double height = bump.height * node->weight;
      for (Index row = 0; row < count; row += kLanes) {
        for (Index e = 0; e < triangle(d); ++e) {
          a[e] = load(noise + e * kBumpRows + row) + bump.covariance[e];
        }
        const Vec norm = height * sqrt(sweep(d, a.data(), r.data()));
        for (Index i = 0; i < d; ++i) r[i] = load(residuals + i * kBumpRows + row) - bump.mean[i];
        Vec quadratic{};
        for (Index i = 0; i < d; ++i) {
          solved[i] = -a[lower(i, 0)] * r[0];
          for (Index j = 1; j < d; ++j) solved[i] -= a[lower(i, j)] * r[j];
          quadratic += solved[i] * r[i];
        }
        visit(bump.slot, row, norm, max(0.5 * quadratic, Vec{}), solved.data(), a.data());
      }
    }
  }
}

inline void add_bumps(const BumpBlock& block, double* out) {
  with_dim(block.dim, [&](auto d) {
    walk_bumps(d, block,
               [=](Index slot, Index row, Vec norm, Vec exponent, const Vec* solved,
                   const Vec* minus_inverse) __attribute__((always_inline)) {
                 const Vec value = norm * exp(-exponent);
                 double* to = out + slot * (1 + d + triangle(d)) * kBumpRows + row;
                 add_to(to, value);
                 for (Index i = 0; i < d; ++i) {
                   const Vec slope = value * solved[i];
                   add_to(to + (1 + i) * kBumpRows, slope);
                   for (Index j = 0; j <= i; ++j) {
                     add_to(to + (1 + d + lower(i, j)) * kBumpRows,
                            0.5 * (slope * solved[j] + value * minus_inverse[lower(i, j)]));
                   }
                 }
               });
  });
}

inline void add_moments(Index dim, const double* shapes, Index n_bumps, const double* values,
                        const double* weights, Index count, double* moments) {
  with_dim(dim, [&](auto d) {
    auto r = scratch<1>(d);
    auto first = scratch<1>(d);
    auto second = scratch<2>(d);
    for (Index b = 0; b < n_bumps; ++b, shapes += d + triangle(d), moments += 1 + d + triangle(d)) {
      // Exponents, exponentials and sums in three short loops, which the processor overlaps better.
      std::array<Vec, kBumpRows / kLanes> bump;
      for (Index row = 0; row < count; row += kLanes) {
        Vec exponent{};
        for (Index i = 0; i < d; ++i) {
          r[i] = load(values + i * kBumpRows + row) - shapes[i];
          Vec part = 0.5 * shapes[d + lower(i, i)] * r[i];
          for (Index j = 0; j < i; ++j) part += shapes[d + lower(i, j)] * r[j];
          exponent -= part * r[i];
        }
        bump[row / kLanes] = min(exponent, Vec{});
      }
      for (Index v = 0; v < count / kLanes; ++v) bump[v] = exp(bump[v]);
      Vec total{};
      std::fill(first.begin(), first.end(), Vec{});
      std::fill(second.begin(), second.end(), Vec{});
      for (Index row = 0; row < count; row += kLanes) {
        const Vec value = bump[row / kLanes] * load(weights + row);
        total += value;
        for (Index i = 0; i < d; ++i) {
          r[i] = load(values + i * kBumpRows + row) - shapes[i];
          const Vec slope = value * r[i];
          first[i] += slope;
          for (Index j = 0; j <= i; ++j) second[lower(i, j)] += slope * r[j];
        }
      }
      moments[0] += sum(total);
      for (Index i = 0; i < d; ++i) moments[1 + i] += sum(first[i]);
      for (Index e = 0; e < triangle(d); ++e) moments[1 + d + e] += sum(second[e]);
    }
  });
}

}  // namespace mmdkit::simd
