#include "models/law.hpp"

namespace mmdkit::models {
namespace {

// φ = (low, high). A site is a level between 0 and 1.
struct Uniform {
  static constexpr Index kParams = 2;
  static constexpr bool kMoves = true;
  Dual low, width;

  explicit Uniform(const Dual* phi) : low(phi[0]), width(phi[1] - phi[0]) {}
  [[nodiscard]] Node node(const Site& site) const { return {0, low + width * site.a}; }
};

}  // namespace

Law uniform_law() { return law_of<Uniform>(); }

}  // namespace mmdkit::models
