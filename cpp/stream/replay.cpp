#include "stream/replay.hpp"

#include <bit>
#include <cmath>

#include "parallel/blocks.hpp"

namespace mmdkit::stream {
namespace {

// What a kept hash is of, and where it has recurred.
constexpr std::uint8_t kRow = 1, kForward = 2, kBackward = 4, kInOwn = 8, kInOther = 16, kLong = 32;
// A run's hash is the polynomial in this number whose coefficients are its rows' hashes.
constexpr std::uint64_t kBase = 0x9e3779b97f4a7c15;

constexpr std::uint64_t power(Index exponent) {
  std::uint64_t result = 1;
  for (std::uint64_t square = kBase; exponent > 0; exponent /= 2, square *= square) {
    if (exponent % 2 == 1) result *= square;
  }
  return result;
}

std::uint64_t hash_row(const double* row, Index dim) {
  std::uint64_t hash = 0;
  for (Index j = 0; j < dim; ++j) {
    hash = (hash + kBase) ^ std::bit_cast<std::uint64_t>(row[j] + 0.0);  // −0 becomes 0
    hash = (hash ^ (hash >> 32U)) * 0xbf58476d1ce4e5b9;
    hash = (hash ^ (hash >> 29U)) * 0x94d049bb133111eb;
  }
  return hash ^ (hash >> 32U);
}

bool is_round(double value) { return std::abs(1000 * value - std::round(1000 * value)) < 1e-6; }

}  // namespace

// The key's slot, or the empty one that it would take.
Index ReplayWatch::Stream::find(std::uint64_t key) const {
  auto slot = static_cast<Index>((key >> 32U) % kSlots);
  for (Index step = 0; step < kSlots && flags[slot] != 0 && hash[slot] != key; ++step) {
    slot = (slot + 1) % kSlots;
  }
  return slot;
}

void ReplayWatch::Stream::note(std::uint64_t key, std::uint8_t flag) {
  const Index slot = find(key);
  if (flags[slot] != 0) flags[slot] |= flag;
}

void ReplayWatch::Stream::keep(std::uint64_t key, std::uint8_t flag) {
  const Index slot = find(key);
  if (flags[slot] != 0) return;
  hash[slot] = key;
  flags[slot] = flag;
}

void ReplayWatch::Stream::add_to_runs(std::uint64_t row_hash, std::uint64_t position) {
  const auto earlier = [&](Index lag) { return recent[(position - lag) % recent.size()]; };
  for (std::size_t r = 0; r < run.size(); ++r) {
    const Index length = kRunLengths[r];
    run[r] = run[r] * kBase + row_hash - earlier(length) * power(length);
    note(run[r], kInOwn);
    if ((position + 1) % length != 0 || position / length >= kRunsKept) continue;
    std::uint64_t reversed = row_hash;
    for (Index lag = 1; lag < length; ++lag) reversed = reversed * kBase + earlier(lag);
    if (reversed == run[r] || flags[find(run[r])] != 0) continue;
    keep(run[r], kForward | r * kLong);
    keep(reversed, kBackward | r * kLong);
  }
  recent[position % recent.size()] = row_hash;
}

void ReplayWatch::update(const double* x, const double* y, Index n, Index dim) {
  for (Index i = 0; i < n; ++i, ++rows_) {
    const std::array<const double*, 2> rows{x + i * dim, y + i * dim};
    for (int s = 0; s < 2; ++s) {
      Stream& stream = streams_[s];
      const std::uint64_t hash = hash_row(rows[s], dim);
      stream.note(hash, kInOwn);
      streams_[1 - s].note(hash, kInOther);
      stream.add_to_runs(hash, rows_);
      if (rows_ >= kEarlyRows) continue;
      stream.keep(hash, kRow);
      for (Index j = 0; j < dim; ++j) stream.round_cells += is_round(rows[s][j]) ? 1 : 0;
    }
    if (i % 1024 == 1023) parallel::poll_interrupt();
  }
}

ReplayWatch::Recurrences ReplayWatch::recurrences(int stream) const {
  Recurrences found{{}, {}, 0, 0, static_cast<Index>(streams_[stream].round_cells)};
  for (const std::uint8_t flags : streams_[stream].flags) {
    const int r = (flags & kLong) != 0 ? 1 : 0;
    found.forward[r] += flags % kLong == (kForward | kInOwn) ? 1 : 0;
    found.backward[r] += flags % kLong == (kBackward | kInOwn) ? 1 : 0;
    found.own += flags == (kRow | kInOwn) ? 1 : 0;
    found.other += (flags & kInOther) != 0 ? 1 : 0;
  }
  return found;
}

}  // namespace mmdkit::stream
