// Notices a stream that brings its early rows again.
//
// Hashes of its first rows, and of its first runs of rows, are kept in a table of fixed size. Each
// run is also kept reversed. For independent rows of any law, a run is as likely to recur in one
// direction as in the other, so an excess of forward recurrences shows a replay in order. A replay
// in another order shows as single rows that recur in their own stream and not in the other.
#pragma once

#include <array>
#include <cstdint>

#include "simd/table.hpp"

namespace mmdkit::stream {

// All zeros is the state before any row.
class ReplayWatch {
 public:
  static constexpr Index kEarlyRows = 256;

  // How many of one stream's early rows or runs have recurred.
  struct Recurrences {
    std::array<Index, 2> forward;   // runs of each length, in their order
    std::array<Index, 2> backward;  // runs, reversed
    Index own;                      // rows, in this stream alone
    Index other;                    // rows, in the other stream
    Index round_cells;              // of the early rows' cells, those with at most three decimals
  };

  void update(const double* x, const double* y, Index n, Index dim);
  [[nodiscard]] Recurrences recurrences(int stream) const;

 private:
  // Short runs recur soon after a replay starts. Long ones are telling even if rows are binary.
  static constexpr std::array<Index, 2> kRunLengths{8, 64};
  static constexpr Index kRunsKept = 32;  // of each length
  static constexpr Index kSlots = 1024;   // over twice the number of hashes kept

  struct Stream {
    std::array<std::uint64_t, kSlots> hash;
    std::array<std::uint8_t, kSlots> flags;                // zero for an empty slot
    std::array<std::uint64_t, kRunLengths.back()> recent;  // the last rows' hashes, in a ring
    std::array<std::uint64_t, kRunLengths.size()> run;     // the hashes of the runs that end here
    std::uint64_t round_cells;

    [[nodiscard]] Index find(std::uint64_t key) const;
    void note(std::uint64_t key, std::uint8_t flag);
    void keep(std::uint64_t key, std::uint8_t flag);
    void add_to_runs(std::uint64_t row_hash, std::uint64_t position);
  };

  std::array<Stream, 2> streams_;
  std::uint64_t rows_;
};

}  // namespace mmdkit::stream
