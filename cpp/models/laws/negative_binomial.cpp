#include "models/law.hpp"

namespace mmdkit::models {
namespace {

// φ = (log n, logit p). A site is the number of failures.
struct NegativeBinomial {
  static constexpr Index kParams = 2;
  static constexpr bool kMoves = false;
  Dual n, log_failure;

  explicit NegativeBinomial(const Dual* phi) : n(exp(phi[0])), log_failure(log(expit(-phi[1]))) {}
  [[nodiscard]] Node node(const Site& site) const {
    return {log_gamma(n + site.a) + log_failure * site.a};
  }
};

}  // namespace

Law negative_binomial_law() { return law_of<NegativeBinomial>(); }

}  // namespace mmdkit::models
