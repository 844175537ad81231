#include "simd/model_ops.hpp"

#include "simd/math.hpp"
#include "simd/tilts.hpp"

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

constexpr double kReach = 24;  // in sds; products of densities from further out are subnormal

enum Field : std::uint8_t { kWeight, kMean, kVariance, kFactor };

// A node of variance v and factor r, less the noise, is taken as the split normal with the same
// mean and variance. Its sds are S ± r sd skew, with S² = v + (r sd)². That is exact for an atom,
// and for any node if there is no skew. With z the distance from the mode in its own side's sd s,
// the density is φ(z) / S, and the probability beyond is Φ(−|z|) s / S.
template <Index kParams>
void add_readings_of(NodeTable nodes, const Reading* readings, Index n_readings, double weight,
                     double* scratch, double* out) {
  const Index stride = padded(nodes.count);
  const auto field = [&](Field which, Index j, Index a) {
    return load(nodes.data + (which * (1 + kParams) + j) * stride + a);
  };
  for (Index i = 0; i < n_readings; ++i) {
    const auto [value, sd, skew, side] = readings[i];
    if (i == 0 || sd != readings[i - 1].sd || skew != readings[i - 1].skew) {
      for (Index a = 0; a < nodes.count; a += kLanes) {
        const Vec bar = sd * field(kFactor, 0, a);
        const Vec width = sqrt(field(kVariance, 0, a) + bar * bar);
        const Vec inverse = 1.0 / width;
        const Vec lean = (1 - 1e-9) * skew * bar;
        store(scratch + a, inverse);
        store(scratch + stride + a, skew == 0 ? inverse : 1.0 / (width + lean));
        store(scratch + 2 * stride + a, skew == 0 ? inverse : 1.0 / (width - lean));
      }
    }
    Vec sums[1 + kParams] = {};
    for (Index a = 0; a < nodes.count; a += kLanes) {
      const Vec gap = field(kMean, 0, a) - value;
      const Vec sign = gap > 0 ? splat(1) : splat(-1);
      const Vec inverse = load(scratch + a);
      const Vec own = gap > 0 ? load(scratch + stride + a) : load(scratch + 2 * stride + a);
      const Vec z = min(sign * gap * own, splat(kReach));
      if (side == 0 && sum(z) == kLanes * kReach) continue;
      const Vec density = z < kReach ? kInverseRoot2Pi * inverse * exp(-0.5 * z * z) : Vec{};
      Vec term = density;
      Vec in_mean = -sign * z * own * density;
      Vec in_width = -inverse * density;   // ∂/∂S
      Vec in_own = z * z * own * density;  // ∂/∂s
      if (side != 0) {
        const Vec ratio = mills_ratio(z);
        const Vec beyond = density * ratio / own;
        const Vec away = -side * sign;  // 1 if the node is on the wrong side of the limit
        term = away > 0 ? beyond : 1.0 - beyond;
        in_mean = side * density;
        in_width = -away * inverse * beyond;
        in_own = away * density * (ratio + z);
      }
      const Vec in_variance = 0.5 * inverse * (in_width + in_own);
      const Vec in_factor =
          2 * sd * sd * field(kFactor, 0, a) * in_variance + sd * skew * sign * in_own;
      sums[0] += field(kWeight, 0, a) * term;
      for (Index j = 1; j <= kParams; ++j) {
        sums[j] += field(kWeight, j, a) * term + field(kMean, j, a) * in_mean +
                   field(kVariance, j, a) * in_variance + field(kFactor, j, a) * in_factor;
      }
    }
    for (Index j = 0; j <= kParams; ++j) out[i * (1 + kParams) + j] += weight * sum(sums[j]);
  }
}

void add_readings(NodeTable nodes, const Reading* readings, Index n_readings, double weight,
                  double* scratch, double* out) {
  using Routine = decltype(&add_readings);
  constexpr Routine kRoutines[] = {add_readings_of<0>, add_readings_of<1>, add_readings_of<2>,
                                   add_readings_of<3>};
  kRoutines[nodes.n_params](nodes, readings, n_readings, weight, scratch, out);
}

}  // namespace

const ModelOps kModelOps{normalise, add_probes, multiply, dot, add_readings};

}  // namespace mmdkit::simd
