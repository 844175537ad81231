#include "models/law.hpp"

namespace mmdkit::models {
namespace {

// The Gaussian, Laplace and Cauchy laws: φ = (loc, scale). A site is a standard node: its
// variance and its mean.
struct ScaleMixture {
  static constexpr Index kParams = 2;
  static constexpr bool kMoves = true;
  Dual loc, scale, variance;

  explicit ScaleMixture(const Dual* phi) : loc(phi[0]), scale(phi[1]), variance(phi[1] * phi[1]) {}
  [[nodiscard]] Node node(const Site& site) const {
    return {0, loc + scale * site.b, variance * site.a};
  }
};

}  // namespace

Law scale_mixture_law() { return law_of<ScaleMixture>(); }

}  // namespace mmdkit::models
