// Testing by betting (Shekhar & Ramdas), on the random Fourier features φ of one kernel.
//
// In each round a bettor's witness w, a discounted sum of past φ(x) − φ(y), gives the new pair the
// gap f = ⟨w, φ(x) − φ(y)⟩ / ‖w‖. If x and y are exchangeable then f is symmetric about zero, so
// any odd function of it is a fair payoff, and wealth is a martingale.
#pragma once

#include <array>

#include "simd/table.hpp"

namespace mmdkit::simd {

// One bettor forgets nothing. The others, which forget, notice a late change quickly.
inline constexpr std::array<double, 4> kRetention{1, 1 - 0x1p-14, 1 - 0x1p-10, 1 - 0x1p-6};
inline constexpr Index kBettors = kRetention.size();

// A bettor's state is these numbers, then the 2 · features of its witness. All start at zero.
inline constexpr Index kLedgerSize = kPad;

struct Game {
  Index dim;
  Index features;             // a multiple of kPad
  const double* origin;       // (dim,)
  const double* frequencies;  // (dim, features), in cycles for each unit of the data
  double* bettors;            // (kBettors, kLedgerSize + 2 · features)
};

// Plays one round for each of the n rows of x and y, after `played` earlier rounds, and writes the
// wealth after each.
void play_rounds(const Game& game, const double* x, const double* y, Index n, Index played,
                 double* wealth);

}  // namespace mmdkit::simd
