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

// The same law as atoms. A site is a standard node: its variance and its mean.
struct StudentTAtoms {
  static constexpr Index kParams = 3;
  static constexpr bool kMoves = true;
  Dual inverse_df, power, loc, scale;

  explicit StudentTAtoms(const Dual* phi)
      : inverse_df(exp(-phi[0])), power((exp(phi[0]) + 1.0) * -0.5), loc(phi[1]), scale(phi[2]) {}
  [[nodiscard]] Node node(const Site& site) const {
    const Dual ratio = inverse_df * (site.b * site.b);
    return {power * ratio.through(std::log1p(ratio.value), 1 / (1 + ratio.value)),
            loc + scale * site.b, scale * scale * site.a};
  }
};

}  // namespace

Law student_t_law() { return law_of<StudentT>(); }
Law student_t_atoms_law() { return law_of<StudentTAtoms>(); }

}  // namespace mmdkit::models
