#include "simd/model_ops.hpp"

#include "simd/math.hpp"

namespace mmdkit::simd {
namespace {

void normalise(double* weights, Index count) {
  Vec tops = load(weights);
  for (Index a = kLanes; a < count; a += kLanes) tops = max(tops, load(weights + a));
  double top = tops[0];
  for (Index i = 1; i < kLanes; ++i) top = tops[i] > top ? tops[i] : top;
  Vec total{};
  for (Index a = 0; a < count; a += kLanes) {
    const Vec exponent = load(weights + a) - top;
    // Products of two weights must not be subnormal, which is slow.
    const Vec weight = exponent < -200.0 ? Vec{} : exp(exponent);
    store(weights + a, weight);
    total += weight;
  }
  const double factor = 1 / sum(total);
  for (Index a = 0; a < count; a += kLanes) store(weights + a, factor * load(weights + a));
}

void add_probes(const double* means, const double* variances, Index count, const Probe* probes,
                Index n_probes, double* out) {
  const Index stride = padded(count);
  for (Index a = 0; a < count; a += kLanes) {
    const Vec mean = load(means + a);
    const Vec variance = load(variances + a);
    Vec value{};
    Vec in_mean{};
    Vec in_variance{};
    Vec precision{};
    Vec root{};
    for (Index b = 0; b < n_probes; ++b) {
      const Probe& probe = probes[b];
      if (b == 0 || probe.variance != probes[b - 1].variance) {
        precision = 1.0 / (variance + probe.variance);
        root = sqrt(precision);
      }
      const Vec gap = probe.position - mean;
      const Vec slope = gap * precision;
      const Vec r2 = gap * slope;
      const auto near = r2 < 600.0;
      const Vec bump = probe.weight * root * exp(-0.5 * r2);
      value += near ? bump : Vec{};
      in_mean += near ? bump * slope : Vec{};
      in_variance += near ? bump * precision * (r2 - 1.0) : Vec{};
    }
    add_to(out + a, value);
    add_to(out + stride + a, in_mean);
    add_to(out + 2 * stride + a, 0.5 * in_variance);
  }
}

void multiply(const double* matrix, const double* x, Index count, double* out) {
  const Index stride = padded(count);
  for (Index a = 0; a < count; a += kLanes) {
    Vec total{};
    for (Index b = 0; b < count; ++b) total += x[b] * load(matrix + b * stride + a);
    store(out + a, total);
  }
}

double dot(const double* x, const double* y, Index count) {
  Vec total{};
  for (Index a = 0; a < count; a += kLanes) total += load(x + a) * load(y + a);
  return sum(total);
}

}  // namespace

const ModelOps kModelOps{normalise, add_probes, multiply, dot};

}  // namespace mmdkit::simd
