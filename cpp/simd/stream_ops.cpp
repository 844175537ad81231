#include "simd/stream_ops.hpp"

#include <array>

#include "simd/profiles.hpp"

namespace mmdkit::simd {
namespace {

MMDKIT_INLINE Vec magnitude(Vec x) { return from_bits(bits(x) & 0x7fffffffffffffff); }

bool fill_page(const PageShape& shape, const double* rows, double* page) {
  const Index width = shape.slots * shape.dim;
  const Index lanes = shape.lanes;
  const Index whole = shape.blocks / kLanes * kLanes;
  Bits invalid{};  // v − v is zero unless v is NaN or infinite
  for (Index block = 0; block < whole; block += kLanes) {
    const double* from = rows + block * width;
    for (Index j = 0; j < width; ++j) {
      Vec v;
      for (Index i = 0; i < kLanes; ++i) v[i] = from[i * width + j];
      invalid |= bits(v - v);
      store(page + j * lanes + block, v);
    }
  }
  for (Index block = whole; block < lanes; block += kLanes) {
    for (Index j = 0; j < width; ++j) {
      Vec v{};
      for (Index i = 0; i < kLanes && block + i < shape.blocks; ++i) {
        v[i] = rows[(block + i) * width + j];
      }
      invalid |= bits(v - v);
      store(page + j * lanes + block, v);
    }
  }
  return sum(from_bits(invalid)) == 0;
}

void distances(const PageShape& shape, const PageMetric& metric, const double* x, const double* y,
               Index slot, Index other_slot, double* r2) {
  const Index lanes = shape.lanes;
  const Index first = slot * shape.dim * lanes;
  const Index second = other_slot * shape.dim * lanes;
  for (Index lane = 0; lane < lanes; lane += kLanes) {
    std::array<Vec, 4> total{};
    for (Index j = 0; j < std::ssize(metric.columns); ++j) {
      const Index at = metric.columns[j] * lanes + lane;
      const Vec x0 = load(x + first + at);
      const Vec x1 = load(x + second + at);
      const Vec y0 = load(y + first + at);
      const Vec y1 = load(y + second + at);
      const std::array<Vec, 4> gaps{x0 - x1, y0 - y1, x0 - y1, x1 - y0};
      for (Index i = 0; i < 4; ++i) {
        const Vec scaled = gaps[i] * metric.inverse_bandwidth[j];
        total[i] += scaled * scaled;
      }
    }
    for (Index i = 0; i < 4; ++i) store(r2 + i * lanes + lane, total[i]);
  }
}

void add_h(Profile profile, double factor, double weight, const double* r2, Index lanes,
           double* h) {
  with_profile(profile, [&](auto kernel) {
    for (Index lane = 0; lane < lanes; lane += kLanes) {
      std::array<Vec, 4> k;
#pragma GCC unroll 4
      for (Index i = 0; i < 4; ++i) k[i] = kernel.value(factor * load(r2 + i * lanes + lane));
      const Vec gap = (k[0] + k[1]) - (k[2] + k[3]);
      // Dropping the negligible keeps h⁴ clear of slow subnormal numbers.
      add_to(h + lane, magnitude(gap) < 1e-60 ? Vec{} : weight * gap);
    }
  });
}

void add_products(const double* h, Index count, Index lanes, double* products, double* nonzero) {
  for (Index a = 0; a < count; ++a) {
    const double* row = h + a * lanes;
    Vec seen{};
    for (Index i = 0; i < lanes; i += kLanes) seen += load(row + i) != 0.0 ? splat(1) : Vec{};
    nonzero[a] += sum(seen);
    for (Index b = 0; b <= a; ++b) {
      Vec total{};
      for (Index i = 0; i < lanes; i += kLanes) total += load(row + i) * load(h + b * lanes + i);
      products[a * count + b] += sum(total);
    }
  }
}

void add_serial(const PageShape& shape, const double* page, const double* centre,
                const double* inverse_scale, const double* upcoming, double* sums) {
  const auto [blocks, slots, dim, lanes] = shape;
  std::array<double, kMaxPageLanes> live{};
  for (Index i = 0; i < blocks; ++i) live[i] = 1;
  std::array<double, kMaxPageLanes + 1> leading{};  // ψ of each block's first row
  for (Index j = 0; j < dim; ++j) {
    std::array<Vec, kSerialSums> total{};
    const auto score = [&](Index slot, Index lane) {
      __builtin_prefetch(upcoming);
      upcoming += kLanes;
      const Vec centred = load(page + (slot * dim + j) * lanes + lane) - centre[j];
      const Vec psi = min(max(centred * inverse_scale[j], splat(-1)), splat(1)) * load(&live[lane]);
      total[0] += psi;
      total[1] += magnitude(psi);
      total[4] += psi * psi;
      return psi;
    };
    const auto link = [&](Vec psi, Vec next) {
      const Vec product = psi * next;
      total[2] += product;
      total[3] += magnitude(product);
    };
    for (Index lane = 0; lane < lanes; lane += kLanes) store(&leading[lane], score(0, lane));
    leading[blocks] = leading[0];
    for (Index lane = 0; lane < lanes; lane += kLanes) {
      Vec previous = load(&leading[lane]);
      for (Index slot = 1; slot < slots; ++slot) {
        const Vec psi = score(slot, lane);
        link(previous, psi);
        previous = psi;
      }
      link(previous, load(&leading[lane + 1]));
    }
    for (Index i = 0; i < kSerialSums; ++i) sums[i * dim + j] += sum(total[i]);
  }
}

}  // namespace

const StreamOps kStreamOps{fill_page, distances, add_h, add_products, add_serial, play_rounds};

}  // namespace mmdkit::simd
