#include "models/law.hpp"

namespace mmdkit::models {
namespace {

// Counts whose weights are tilted by exp(φ · count): Poisson with φ = log rate, and binomial with φ
// = logit p. A site is the count.
struct Tilted {
  static constexpr Index kParams = 1;
  static constexpr bool kMoves = false;
  Dual tilt;

  explicit Tilted(const Dual* phi) : tilt(phi[0]) {}
  [[nodiscard]] Node node(const Site& site) const { return {tilt * site.a}; }
};

}  // namespace

Law tilted_law() { return law_of<Tilted>(); }

}  // namespace mmdkit::models
