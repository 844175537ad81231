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

// A law's nodes, as (4, 1 + n_params, padded(count)): their weights, their means, their variances
// and the factors by which they multiply an error bar. After each field come its derivatives in the
// parameters, times the weight; those of the weight are plain. Padding has no weight.
struct NodeTable {
  const double* data;
  Index count;
  Index n_params;  // at most three
};

// A measured value: a node's value less a split normal, with sds sd · (1 ± skew) above and below.
struct Reading {
  double value;
  double sd;
  double skew;
  double side;  // 0 for its density, −1 for the probability below it, 1 for that above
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
  // Adds `weight` times each reading's density or probability under the nodes, and its gradient, to
  // `out`, (n_readings, 1 + n_params). `scratch` holds 3 · padded(count) numbers.
  void (*add_readings)(NodeTable nodes, const Reading* readings, Index n_readings, double weight,
                       double* scratch, double* out);
};

extern const ModelOps kModelOps;

}  // namespace mmdkit::simd
