#include "simd/gram_ops.hpp"

#include <algorithm>

#include "simd/gram_distances.hpp"
#include "simd/profiles.hpp"

namespace mmdkit::simd {
namespace {

double profile_sum(Profile profile, double factor, const double* r2, Index size) {
  Vec total{};
  with_profile(profile, [&](auto shape) {
    for (Index i = 0; i < size; i += 4 * kLanes) {
      const auto at = [&](Index v) { return shape.value(factor * load(r2 + i + v * kLanes)); };
      total += (at(0) + at(1)) + (at(2) + at(3));
    }
  });
  return sum(total);
}

void profile_values(Profile profile, double factor, double weight, bool add, const double* r2,
                    Index size, double* values) {
  with_profile(profile, [=](auto shape) {
    for (Index i = 0; i < size; i += kLanes) {
      const Vec value = weight * shape.value(factor * load(r2 + i));
      store(values + i, add ? value + load(values + i) : value);
    }
  });
}

double margins(const double* values, Index height, Index width, double* row_sums,
               double* column_sums) {
  std::fill_n(column_sums, width, 0.0);
  Vec squares{};
  for (Index i = 0; i < height; ++i) {
    Vec row{};
    Vec row_squares{};
    for (Index j = 0; j < width; j += kLanes) {
      const Vec value = load(values + i * width + j);
      row += value;
      add_to(column_sums + j, value);
      const Vec normal = value > 1e-150 ? value : Vec{};  // subnormal squares are slow
      row_squares += normal * normal;
    }
    row_sums[i] = sum(row);
    squares += row_squares;
  }
  return sum(squares);
}

}  // namespace

const GramOps kGramOps{gram::pack, gram::squared_distances, profile_sum, profile_values,
                       margins,    gram::distance};

}  // namespace mmdkit::simd
