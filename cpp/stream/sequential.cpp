#include "stream/sequential.hpp"

#include <algorithm>
#include <cmath>

#include "parallel/blocks.hpp"
#include "simd/stream_ops.hpp"

namespace mmdkit::stream {

double peak_wealth(const std::vector<simd::Game>& games, const double* x, const double* y, Index n,
                   Index played) {
  const auto play = simd::active().stream->play;
  const Index count = std::ssize(games);
  const Index dim = games[0].dim;
  const double round_cost = games[0].features * (5 + 0.1 * dim);
  const Index stretch = std::min(n, 1 + static_cast<Index>(2e6 / round_cost));
  std::vector<double> wealth(count * stretch);
  double peak = 0;
  for (Index first = 0; first < n; first += stretch) {
    const Index size = std::min(stretch, n - first);
    parallel::for_blocks(count, count * size * round_cost, [&](Index game, int) {
      play(games[game], x + first * dim, y + first * dim, size, played + first,
           &wealth[game * stretch]);
    });
    parallel::poll_interrupt();
    for (Index row = 0; row < size; ++row) {
      double total = 0;
      for (Index game = 0; game < count; ++game) total += wealth[game * stretch + row];
      peak = std::max(peak, total / count);
    }
  }
  return peak;
}

Votes count_votes(const double* x, const double* y, Index n, Index dim,
                  const double* inverse_scale) {
  const Index voters = std::max<Index>(n - kFarLag, 0);
  const Index task_rows = ceil_div(65536, dim);
  const auto distance = [&](Index a, Index b) {
    double total = 0;
    for (Index j = 0; j < dim; ++j) {
      const double step = (x[a * dim + j] - y[a * dim + j]) - (x[b * dim + j] - y[b * dim + j]);
      total += std::abs(step) * inverse_scale[j];
    }
    return total;
  };
  const std::vector<double> votes = parallel::sum_blocks(
      ceil_div(voters, task_rows), 2, 2.0 * voters * dim, [&](Index task, int, double* partial) {
        const Index first = kFarLag + task * task_rows;
        for (Index row = first; row < std::min(n, first + task_rows); ++row) {
          const double near = distance(row, row - 1);
          const double far = distance(row, row - kFarLag);
          partial[0] += near < far ? 1 : 0;
          partial[1] += far < near ? 1 : 0;
        }
      });
  return {static_cast<Index>(votes[0]), static_cast<Index>(votes[1])};
}

}  // namespace mmdkit::stream
