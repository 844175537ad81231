#include "models/law.hpp"

namespace mmdkit::models {
namespace {

// φ = (μ, σ). A site is a standard normal value, and a relative variance.
struct LogNormal {
  static constexpr Index kParams = 2;
  static constexpr bool kMoves = true;
  Dual mu, sigma;

  explicit LogNormal(const Dual* phi) : mu(phi[0]), sigma(phi[1]) {}
  [[nodiscard]] Node node(const Site& site) const {
    const Dual value = exp(mu + sigma * site.a);
    return {0, value, value * value * site.b};
  }
};

}  // namespace

Law log_normal_law() { return law_of<LogNormal>(); }

}  // namespace mmdkit::models
