// The per-node work of laws on the line. Arrays run across nodes, and are padded to kPad.
#pragma once

#include "simd/table.hpp"

namespace mmdkit::simd {

// A Gaussian that every node meets: weight · A^(−½) · exp(−(mean − position)² / 2A), where A is
// the sum of its variance and the node's.
struct Probe {
  double weight;
  double position;
  double variance;
};

struct ModelOps {
  // Replaces log weights by weights that add up to one.
  void (*normalise)(double* weights, Index count);
  // Adds the probes' sum at each node to `out`, (3, padded(count)): its value, and its derivatives
  // in the node's mean and variance.
  void (*add_probes)(const double* means, const double* variances, Index count, const Probe* probes,
                     Index n_probes, double* out);
  // out = matrix · x, for a symmetric (count, padded(count)) matrix.
  void (*multiply)(const double* matrix, const double* x, Index count, double* out);
  double (*dot)(const double* x, const double* y, Index count);
};

extern const ModelOps kModelOps;

}  // namespace mmdkit::simd
