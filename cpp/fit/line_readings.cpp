#include "fit/line_readings.hpp"

#include <algorithm>
#include <vector>

#include "parallel/blocks.hpp"
#include "simd/model_ops.hpp"

namespace mmdkit::fit {

void line_probabilities(const double* nodes, Index count, Index n_params, const double* readings,
                        Index n_readings, const double* noise, Index n_noise, double* out) {
  const Index stride = padded(count);
  const Index width = 1 + n_params;
  std::vector<double> table(4 * width * stride);
  for (Index row = 0; row < 4 * width; ++row) {
    std::copy_n(nodes + row * count, count, &table[row * stride]);
  }
  // Padding needs a width, though it has no weight.
  std::fill_n(table.begin() + 2 * width * stride + count, stride - count, 1.0);
  std::fill_n(out, n_readings * width, 0.0);

  const Index row_cost = 3 * stride * std::max<Index>(n_noise, 1);
  const Index size = std::clamp<Index>(200'000 / row_cost, 8, 1024);
  const auto visit = [&](Index block, int) {
    const Index first = block * size;
    std::vector<simd::Reading> moved(std::min(size, n_readings - first));
    std::vector<double> scratch(3 * stride);
    for (const double* part = noise; part < noise + 3 * n_noise; part += 3) {
      const double* at = readings + 4 * first;
      for (simd::Reading& reading : moved) {
        reading = {at[0] - part[1] * at[1], part[2] * at[1], at[2], at[3]};
        at += 4;
      }
      simd::active().models->add_readings({table.data(), count, n_params}, moved.data(),
                                          std::ssize(moved), part[0], scratch.data(),
                                          out + first * width);
    }
  };
  parallel::for_blocks(ceil_div(n_readings, size), static_cast<double>(row_cost * n_readings),
                       visit);
}

}  // namespace mmdkit::fit
