#include "models/law.hpp"

namespace mmdkit::models {
namespace {

// φ = (log shape, log rate). A site is (log y, y).
struct Gamma {
  static constexpr Index kParams = 2;
  static constexpr bool kMoves = false;
  Dual shape, rate;

  explicit Gamma(const Dual* phi) : shape(exp(phi[0])), rate(exp(phi[1])) {}
  [[nodiscard]] Node node(const Site& site) const { return {shape * site.a - rate * site.b}; }
};

}  // namespace

Law gamma_law() { return law_of<Gamma>(); }

}  // namespace mmdkit::models
