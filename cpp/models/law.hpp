// A law on the line, as a finite mixture of Gaussians or atoms: one node for each site of a
// quadrature rule. Python chooses the sites about a pilot fit. The law says how a node's weight,
// mean and variance depend on the unconstrained parameters φ. Weights need no normalising constant.
//
// A law is a struct with kParams, kMoves, a constructor from φ and `Node node(const Site&)`.
#pragma once

#include <memory>
#include <span>

#include "models/dual.hpp"
#include "simd/table.hpp"

namespace mmdkit::models {

struct Site {
  double a;  // what the law needs to know of the site
  double b;
  double log_weight;  // added to the node's
  double position;    // where the kernel sees a node that does not move
  double spread;      // added to the node's variance
};

struct Node {
  Dual log_weight{};
  Dual mean{};  // these two are read only if the law's nodes move
  Dual variance{};
};

struct Law {
  Index n_params;
  bool moves;
  void (*fill)(const Dual* phi, std::span<const Site> sites, Node* out);
};

template <class Formula>
Law law_of() {
  return {Formula::kParams, Formula::kMoves,
          [](const Dual* phi, std::span<const Site> sites, Node* out) {
            const Formula formula(phi);
            for (const Site& site : sites) *out++ = formula.node(site);
          }};
}

// The registry. models/laws/<name>.cpp defines <name>_law().
#define MMDKIT_LAWS(X) \
  X(beta)              \
  X(beta_by_mean)      \
  X(gamma)             \
  X(geometric)         \
  X(log_normal)        \
  X(negative_binomial) \
  X(pareto)            \
  X(scale_mixture)     \
  X(student_t)         \
  X(student_t_atoms)   \
  X(tilted)            \
  X(uniform)

#define MMDKIT_DECLARE(name) Law name##_law();
MMDKIT_LAWS(MMDKIT_DECLARE)
#undef MMDKIT_DECLARE

}  // namespace mmdkit::models
