// Sums over the disjoint blocks of two samples, for several kernels in one pass.
//
// For rows i and j of a block, hᵢⱼ = k(xᵢ, xⱼ) + k(yᵢ, yⱼ) − k(xᵢ, yⱼ) − k(xⱼ, yᵢ), and the block's
// h is the mean of its hᵢⱼ. Blocks of two rows give the linear-time statistic.
#pragma once

#include <vector>

#include "kernel/kernel.hpp"

namespace mmdkit::stream {

inline constexpr Index kMaxBlockSize = 1024;
inline constexpr Index kMaxKernels = 2048;

// Rows are read in pages of this many. Neighbours are linked within a page alone, so a caller who
// passes whole pages gets the same sums however a stream is cut.
Index page_rows(Index block_size);

struct Rows {
  const double* x;  // (blocks · block_size, dim)
  const double* y;
  Index blocks;
  Index block_size;
  Index dim;
};

struct Moments {
  bool finite;                        // if not, the sums mean nothing
  std::vector<double> total;          // (K,) Σ h
  std::vector<double> fourth;         // (K,) Σ h⁴
  std::vector<double> lagged;         // (K,) Σ h h′, with h′ from the next block
  std::vector<double> nonzero;        // (K,) the number of hᵢⱼ ≠ 0
  std::vector<double> products;       // (K, K) Σ h hᵀ
  std::vector<double> pair_products;  // (K, K) Σ hᵢⱼ hᵢⱼᵀ
  std::vector<double> serial;         // (2, kSerialSums, dim), for x and y; see simd/stream_ops.hpp
};

// `scaling` is (2, 2, dim): the centres and inverse scales of x, then of y. Null skips `serial`.
Moments sum_moments(const std::vector<Kernel>& kernels, const Rows& rows, const double* scaling);

}  // namespace mmdkit::stream
