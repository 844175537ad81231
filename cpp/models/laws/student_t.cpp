#include "models/law.hpp"

namespace mmdkit::models {
namespace {

// φ = (log df, loc, scale). A site is the log of the mixing precision, in units of √(2 / df).
struct StudentT {
  static constexpr Index kParams = 3;
  static constexpr bool kMoves = true;
  Dual half_df, unit, loc, variance;

  explicit StudentT(const Dual* phi)
      : half_df(exp(phi[0]) * 0.5),
        unit(exp(log(half_df) * -0.5)),
        loc(phi[1]),
        variance(phi[2] * phi[2]) {}
  [[nodiscard]] Node node(const Site& site) const {
    const Dual g = unit * site.a;
    return {half_df * (g - g.through(std::expm1(g.value), std::exp(g.value))), loc,
            variance * exp(-g)};
  }
};

}  // namespace

Law student_t_law() { return law_of<StudentT>(); }

}  // namespace mmdkit::models
