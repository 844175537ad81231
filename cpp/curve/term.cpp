#include "curve/term.hpp"

#include <algorithm>
#include <cmath>
#include <numbers>

namespace mmdkit::curve {
namespace {

// out = a b, or aᵀ b.
template <bool kTransposed = false>
void multiply(Index m, const double* a, const double* b, double* out) {
  for (Index i = 0; i < m; ++i) {
    for (Index j = 0; j < m; ++j) {
      double sum = 0;
      for (Index k = 0; k < m; ++k) sum += a[kTransposed ? k * m + i : i * m + k] * b[k * m + j];
      out[i * m + j] = sum;
    }
  }
}

// Cholesky's factor, in place. A pivot that rounding has wiped out is kept above zero.
void factorise(Index m, double* a) {
  for (Index i = 0; i < m; ++i) {
    for (Index j = 0; j <= i; ++j) {
      double rest = a[i * m + j];
      const double least = 1e-14 * std::abs(rest) + 1e-100;
      for (Index k = 0; k < j; ++k) rest -= a[i * m + k] * a[j * m + k];
      a[i * m + j] = j < i ? rest / a[j * m + j] : std::sqrt(std::max(rest, least));
    }
    for (Index j = i + 1; j < m; ++j) a[i * m + j] = 0;
  }
}

// b = lower⁻¹ b.
void solve(Index m, const double* lower, double* b) {
  for (Index i = 0; i < m; ++i) {
    for (Index j = 0; j < m; ++j) {
      for (Index k = 0; k < i; ++k) b[i * m + j] -= lower[i * m + k] * b[k * m + j];
      b[i * m + j] /= lower[i * m + i];
    }
  }
}

}  // namespace

void Term::set(Index m, const double* gap, const double* covariance, const double* noise,
               const double* turn) {
  m_ = m;
  turn_ = turn;
  Matrix a;
  Matrix b;
  for (Index i = 0; i < m * m; ++i) {
    a[i] = covariance[i] + noise[i];
    b[i] = i % (m + 1) == 0 ? 1 : 0;
  }
  factorise(m, a.data());
  solve(m, a.data(), b.data());
  multiply<true>(m, b.data(), b.data(), precision_.data());
  log_density = -0.5 * std::log(2 * std::numbers::pi) * m;
  for (Index i = 0; i < m; ++i) {
    pull_[i] = 0;
    for (Index j = 0; j < m; ++j) pull_[i] += precision_[i * m + j] * gap[j];
    log_density -= std::log(a[i * m + i]) + 0.5 * pull_[i] * gap[i];
  }
  for (Index i = 0; i < m; ++i) {
    move[i] = 0;
    for (Index j = 0; j < m; ++j) move[i] += covariance[i * m + j] * pull_[j];
  }
  multiply(m, noise, precision_.data(), kept_.data());
  multiply(m, kept_.data(), covariance, a.data());
  multiply(m, turn, a.data(), b.data());
  multiply(m, b.data(), turn, lower_.data());
  factorise(m, lower_.data());
  multiply(m, turn, lower_.data(), root.data());
}

// The mean moves by R (dμ + dΣ g), and L Lᵀ by R dΣ Rᵀ. A gradient G in L is one of L⁻ᵀ P L⁻¹ in
// L Lᵀ, where P is half the lower triangle of Lᵀ G, mirrored.
void Term::add_gradient(double share, const double* in_mean, const double* in_root, double* of_mean,
                        double* of_covariance) const {
  const Index m = m_;
  Matrix half;
  Matrix whitened;
  Matrix product;
  multiply<true>(m, root.data(), in_root, half.data());
  for (Index i = 0; i < m; ++i) {
    for (Index j = 0; j <= i; ++j) half[j * m + i] = half[i * m + j] /= 2;
  }
  multiply(m, turn_, kept_.data(), whitened.data());
  solve(m, lower_.data(), whitened.data());
  multiply(m, half.data(), whitened.data(), product.data());
  multiply<true>(m, whitened.data(), product.data(), half.data());
  for (Index i = 0; i < m; ++i) {
    double back = 0;
    for (Index j = 0; j < m; ++j) back += kept_[j * m + i] * in_mean[j];
    of_mean[i] += share * pull_[i] + back;
    for (Index j = 0; j < m; ++j) {
      of_covariance[i * m + j] += 0.5 * share * (pull_[i] * pull_[j] - precision_[i * m + j]) +
                                  back * pull_[j] + half[i * m + j];
    }
  }
}

}  // namespace mmdkit::curve
