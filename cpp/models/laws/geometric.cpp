#include "models/law.hpp"

namespace mmdkit::models {
namespace {

// φ = logit p. A site is the count.
struct Geometric {
  static constexpr Index kParams = 1;
  static constexpr bool kMoves = false;
  Dual log_failure;

  explicit Geometric(const Dual* phi) : log_failure(log(expit(-phi[0]))) {}
  [[nodiscard]] Node node(const Site& site) const { return {log_failure * site.a}; }
};

}  // namespace

Law geometric_law() { return law_of<Geometric>(); }

}  // namespace mmdkit::models
