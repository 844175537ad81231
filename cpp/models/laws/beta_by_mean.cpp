#include "models/law.hpp"

namespace mmdkit::models {
namespace {

// The beta law for regression: φ = (logit of the mean, log(a + b)). A site is (log y, log(1 − y)).
struct BetaByMean {
  static constexpr Index kParams = 2;
  static constexpr bool kMoves = false;
  Dual a, b;

  explicit BetaByMean(const Dual* phi)
      : a(expit(phi[0]) * exp(phi[1])), b(expit(-phi[0]) * exp(phi[1])) {}
  [[nodiscard]] Node node(const Site& site) const { return {a * site.a + b * site.b}; }
};

}  // namespace

Law beta_by_mean_law() { return law_of<BetaByMean>(); }

}  // namespace mmdkit::models
