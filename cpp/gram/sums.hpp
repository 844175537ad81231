// Sums over the Gram matrix, and the matrix itself.
#pragma once

#include <array>

#include "gram/walk.hpp"

namespace mmdkit::gram {

// Σ k over the pairs within x, between x and y, and within y. Each pair counts once.
std::array<double, 3> block_sums(const Kernel& kernel, const Sample& x, const Sample& y,
                                 Pairs pairs);

// Writes Σⱼ k(xᵢ, yⱼ) to `out`, (kernels, x.count).
void row_sums(const std::vector<Kernel>& kernels, const Sample& x, const Sample& y, double* out);

// Writes k(xᵢ, yⱼ) to `out`, (x.count, y.count).
void matrix(const Kernel& kernel, const Sample& x, const Sample& y, double* out);

}  // namespace mmdkit::gram
