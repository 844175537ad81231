#include "simd/betting.hpp"

#include <algorithm>
#include <vector>

#include "simd/math.hpp"

namespace mmdkit::simd {
namespace {

// Discounted sums over past rounds, and the bettor's money.
struct Ledger {
  double rounds;
  double gap_squares;
  double payoffs;
  double payoff_squares;
  double witness_norm2;
  double wealth;
};
static_assert(sizeof(Ledger) <= kLedgerSize * sizeof(double));

// The share of the unit stake not yet handed out. Dealing it out for ever lets a bettor who was
// ruined while the samples agreed start again.
double reserve(Index played) { return 0.5 / (1 + played / 128.0); }

// The part of a phase within half a cycle of zero. A phase that overflowed gets a fixed value.
MMDKIT_INLINE Vec wrap(Vec phase) {
  constexpr double kRound = 0x1.8p52;
  return min(max(phase - ((phase + kRound) - kRound), splat(-0.5)), splat(0.5));
}

// out = φ(x) − φ(y), up to a constant factor: the cosines, then the sines.
void feature_gap(const Game& game, const double* x, const double* y, double* out) {
  const Index features = game.features;
  constexpr Index kVectors = kPad / kLanes;
  for (Index f = 0; f < features; f += kPad) {
    std::array<Vec, kVectors> x_phase{};
    std::array<Vec, kVectors> y_phase{};
    for (Index j = 0; j < game.dim; ++j) {
      for (Index v = 0; v < kVectors; ++v) {
        const Vec frequency = load(game.frequencies + j * features + f + v * kLanes);
        x_phase[v] += frequency * (x[j] - game.origin[j]);
        y_phase[v] += frequency * (y[j] - game.origin[j]);
      }
    }
    for (Index v = 0; v < kVectors; ++v) {
      store(out + f + v * kLanes, wrap(x_phase[v]));
      store(out + features + f + v * kLanes, wrap(y_phase[v]));
    }
  }
  for (Index f = 0; f < features; f += kLanes) {
    // cos a − cos b = −2 sin m sin g and sin a − sin b = 2 cos m sin g, with m and g half the sum
    // and half the difference. Unlike a subtraction, this is exactly zero for equal rows.
    const Vec a = load(out + f);
    const Vec b = load(out + features + f);
    Vec cos_m, sin_m, cos_g, sin_g;
    unit_circle(0.5 * (a + b) + 0.5, cos_m, sin_m);
    unit_circle(0.5 * (a - b) + 0.5, cos_g, sin_g);
    store(out + f, sin_m * sin_g);
    store(out + features + f, cos_m * sin_g);
  }
}

// Settles the bet on a round whose gap was `gap`: wealth is multiplied by 1 + λF.
void settle(Ledger& ledger, double gap, double retention) {
  // The plug-in growth-optimal fraction, from past payoffs alone.
  const double fraction = std::clamp(ledger.payoffs / (ledger.payoff_squares + 1), 0.0, 0.5);
  ledger.rounds = retention * ledger.rounds + 1;
  ledger.gap_squares = retention * ledger.gap_squares + gap * gap;
  const double scale = 1.5 * std::sqrt(ledger.gap_squares / ledger.rounds);
  const double payoff = scale > 0 ? std::clamp(gap / scale, -1.0, 1.0) : 0;
  ledger.payoffs = retention * ledger.payoffs + payoff;
  ledger.payoff_squares = retention * ledger.payoff_squares + payoff * payoff;
  ledger.wealth = std::min(ledger.wealth * (1 + fraction * payoff), 1e300);
}

}  // namespace

void play_rounds(const Game& game, const double* x, const double* y, Index n, Index played,
                 double* wealth) {
  const Index width = 2 * game.features;
  const Index stride = kLedgerSize + width;
  // Local copies, so that threads which play neighbouring kernels share no cache line.
  std::vector<double> bettors(game.bettors, game.bettors + kBettors * stride);
  std::array<Ledger, kBettors> ledgers{};
  for (Index b = 0; b < kBettors; ++b)
    std::memcpy(&ledgers[b], &bettors[b * stride], sizeof(Ledger));
  if (played == 0) ledgers[0].wealth = 1 - reserve(0);

  std::vector<double> gap(width);
  for (Index row = 0; row < n; ++row, ++played) {
    feature_gap(game, x + row * game.dim, y + row * game.dim, gap.data());
    std::array<Vec, kBettors> dot{};
    std::array<Vec, kBettors> norm2{};
    for (Index f = 0; f < width; f += kLanes) {
      const Vec u = load(&gap[f]);
      for (Index b = 0; b < kBettors; ++b) {
        double* witness = &bettors[b * stride + kLedgerSize + f];
        const Vec before = load(witness);
        const Vec after = kRetention[b] * before + u;
        dot[b] += before * u;
        norm2[b] += after * after;
        store(witness, after);
      }
    }
    wealth[row] = reserve(played + 1);
    const double allowance = (reserve(played) - wealth[row]) / kBettors;
    for (Index b = 0; b < kBettors; ++b) {
      Ledger& ledger = ledgers[b];
      const double norm = std::sqrt(ledger.witness_norm2);
      ledger.wealth += allowance;
      settle(ledger, norm > 0 ? sum(dot[b]) / norm : 0, kRetention[b]);
      ledger.witness_norm2 = sum(norm2[b]);
      wealth[row] += ledger.wealth;
      // Over a long run of equal rows, a memory would fade into slow subnormal numbers.
      if (ledger.witness_norm2 > 0 && ledger.witness_norm2 < 1e-200) {
        std::fill_n(&bettors[b * stride + kLedgerSize], width, 0.0);
        ledger = {0, 0, 0, 0, 0, ledger.wealth};
      }
    }
  }

  for (Index b = 0; b < kBettors; ++b)
    std::memcpy(&bettors[b * stride], &ledgers[b], sizeof(Ledger));
  std::copy(bettors.begin(), bettors.end(), game.bettors);
}

}  // namespace mmdkit::simd
