#include "models/law.hpp"

namespace mmdkit::models {
namespace {

// φ = (log a, log b). A site is (log y, log(1 − y)).
struct Beta {
  static constexpr Index kParams = 2;
  static constexpr bool kMoves = false;
  Dual a, b;

  explicit Beta(const Dual* phi) : a(exp(phi[0])), b(exp(phi[1])) {}
  [[nodiscard]] Node node(const Site& site) const { return {a * site.a + b * site.b}; }
};

}  // namespace

Law beta_law() { return law_of<Beta>(); }

}  // namespace mmdkit::models
