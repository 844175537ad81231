#include "models/law.hpp"

namespace mmdkit::models {
namespace {

// φ = (log shape, log scale). A site is a standard exponential value, and a relative variance.
struct Pareto {
  static constexpr Index kParams = 2;
  static constexpr bool kMoves = true;
  Dual inverse_shape, log_scale;

  explicit Pareto(const Dual* phi) : inverse_shape(exp(-phi[0])), log_scale(phi[1]) {}
  [[nodiscard]] Node node(const Site& site) const {
    const Dual value = exp(log_scale + inverse_shape * site.a);
    return {0, value, value * value * site.b};
  }
};

}  // namespace

Law pareto_law() { return law_of<Pareto>(); }

}  // namespace mmdkit::models
