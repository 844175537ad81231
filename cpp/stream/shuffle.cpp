#include "stream/shuffle.hpp"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>

#include "parallel/blocks.hpp"
#include "random/generator.hpp"

namespace mmdkit::stream {
namespace {

constexpr Index kBatch = 1024;

// A Feistel network on a square of side ≥ √n, applied again until it lands below n
// (Black & Rogaway 2002). Small squares mix badly, so the side is at least 32.
class Permutation {
 public:
  Permutation(Index n, std::uint64_t seed)
      : n_(n), side_(std::max<std::uint64_t>(32, static_cast<std::uint64_t>(std::sqrt(n)) + 1)) {
    random::Generator generator(random::Key{seed});
    for (std::uint64_t& key : keys_) key = generator.bits();
  }

  // For count ≤ kBatch. Each round runs over the whole batch, so that its multiplications overlap.
  void fill(Index first, Index count, Index* out) const {
    std::array<std::uint64_t, kBatch> high;
    std::array<std::uint64_t, kBatch> low;
    std::uint64_t row = first / side_;
    std::uint64_t column = first % side_;
    for (Index i = 0; i < count; ++i) {
      high[i] = row;
      low[i] = column;
      if (++column == side_) {
        column = 0;
        ++row;
      }
    }
    for (const std::uint64_t key : keys_) {
      for (Index i = 0; i < count; ++i) round(key, high[i], low[i]);
    }
    for (Index i = 0; i < count; ++i) {
      while (high[i] * side_ + low[i] >= n_) {
        for (const std::uint64_t key : keys_) round(key, high[i], low[i]);
      }
      out[i] = static_cast<Index>(high[i] * side_ + low[i]);
    }
  }

 private:
  void round(std::uint64_t key, std::uint64_t& high, std::uint64_t& low) const {
    std::uint64_t hash = (low ^ key) * 0xbf58476d1ce4e5b9;
    hash = (hash ^ (hash >> 32U)) * 0x94d049bb133111eb;
    const std::uint64_t moved = high + (((hash >> 32U) * side_) >> 32U);
    high = low;
    low = std::min(moved, moved - side_);  // moved mod side: the difference wraps if it is smaller
  }

  std::uint64_t n_;
  std::uint64_t side_;
  // With four rounds, the statistic on sorted rows varied measurably more than it should.
  std::array<std::uint64_t, 6> keys_{};
};

}  // namespace

void shuffled_positions(Index n, std::uint64_t seed, Index first, Index count, Index* out) {
  const Permutation permutation(n, seed);
  parallel::for_blocks(ceil_div(count, kBatch), 10.0 * count, [&](Index batch, int) {
    const Index start = batch * kBatch;
    permutation.fill(first + start, std::min(kBatch, count - start), out + start);
  });
}

void shuffled_rows(const double* values, Index n, Index dim, std::uint64_t seed, Index first,
                   Index count, double* out) {
  constexpr Index kAhead = 24;
  const Permutation permutation(n, seed);
  parallel::for_blocks(ceil_div(count, kBatch), (10.0 + dim) * count, [&](Index batch, int) {
    const Index start = batch * kBatch;
    const Index size = std::min(kBatch, count - start);
    std::array<Index, kBatch + kAhead> rows{};
    permutation.fill(first + start, size, rows.data());
    for (Index i = 0; i < size; ++i) {
      const double* upcoming = values + rows[i + kAhead] * dim;
      __builtin_prefetch(upcoming);
      __builtin_prefetch(upcoming + dim - 1);
      std::copy_n(values + rows[i] * dim, dim, out + (start + i) * dim);
    }
  });
}

bool all_finite(const double* values, Index size) {
  constexpr Index kStretch = 32768;
  const auto check = [&](Index stretch, int, double* partial) {
    std::uint64_t invalid = 0;  // v − v is zero unless v is NaN or infinite
    for (Index i = stretch * kStretch; i < std::min(size, (stretch + 1) * kStretch); ++i) {
      invalid |= std::bit_cast<std::uint64_t>(values[i] - values[i]);
    }
    *partial = invalid != 0 ? 1 : 0;
  };
  return parallel::sum_blocks(ceil_div(size, kStretch), 1, 0.5 * size, check)[0] == 0;
}

}  // namespace mmdkit::stream
