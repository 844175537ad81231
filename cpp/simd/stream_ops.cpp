#include "simd/stream_ops.hpp"

#include <array>
#include <type_traits>
#include <utility>

#include "simd/profiles.hpp"

namespace mmdkit::simd {
namespace {

MMDKIT_INLINE Vec magnitude(Vec x) { return from_bits(bits(x) & 0x7fffffffffffffff); }

// A little at a time, so that the loads of the next page are spread over the work on this one.
MMDKIT_INLINE void prefetch(const double*& upcoming, Index values) {
  __builtin_prefetch(upcoming, 0, 2);
  upcoming += values;
}

// Two neighbouring values from each of Count rows that lie `stride` apart, in one vector.
template <Index Count>
MMDKIT_INLINE auto load_pairs(const double* from, Index stride) {
  if constexpr (Count == 1) {
    double __attribute__((vector_size(16))) pair;
    std::memcpy(&pair, from, sizeof pair);
    return pair;
  } else {
    const auto low = load_pairs<Count / 2>(from, stride);
    const auto high = load_pairs<Count / 2>(from + Count / 2 * stride, stride);
    return [&]<std::size_t... I>(std::index_sequence<I...>) {
      return __builtin_shufflevector(low, high, I...);
    }(std::make_index_sequence<2 * Count>{});
  }
}

// Entry `Offset` of each pair, from a and b in turn.
template <std::size_t Offset, std::size_t... I>
MMDKIT_INLINE Vec interleave(Vec a, Vec b, std::index_sequence<I...> /*lanes*/) {
  return __builtin_shufflevector(a, b, (I % 2 * kLanes + I / 2 * 2 + Offset)...);
}

bool fill_page(const PageShape& shape, const double* rows, const double* upcoming, double* page) {
  constexpr std::make_index_sequence<kLanes> kEach{};
  const Index width = shape.slots * shape.dim;
  const Index lanes = shape.lanes;
  const Index blocks = shape.blocks;
  Vec invalid{};  // 0 · v is zero unless v is NaN or infinite
  for (Index block = 0; block < lanes; block += kLanes) {
    Index j = 0;
    for (; j + 2 <= width && block + kLanes <= blocks; j += 2) {
      prefetch(upcoming, kLanes);
      const Vec even = load_pairs<kLanes / 2>(rows + block * width + j, 2 * width);
      const Vec odd = load_pairs<kLanes / 2>(rows + (block + 1) * width + j, 2 * width);
      invalid += 0.0 * even * odd;
      store(page + j * lanes + block, interleave<0>(even, odd, kEach));
      store(page + (j + 1) * lanes + block, interleave<1>(even, odd, kEach));
    }
    for (; j < width; ++j) {
      Vec v{};
      for (Index i = 0; i < kLanes && block + i < blocks; ++i) v[i] = rows[(block + i) * width + j];
      invalid += 0.0 * v;
      store(page + j * lanes + block, v);
    }
  }
  return sum(invalid) == 0;
}

template <bool Scaled>
MMDKIT_INLINE void sum_squares(const PageShape& shape, const PageMetric& metric, const double* x,
                               const double* y, Index slot, Index other_slot, double* r2) {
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
        const Vec scaled = Scaled ? gaps[i] * metric.inverse_bandwidth[j] : gaps[i];
        total[i] += scaled * scaled;
      }
    }
    for (Index i = 0; i < 4; ++i) store(r2 + i * lanes + lane, total[i]);
  }
}

void distances(const PageShape& shape, const PageMetric& metric, const double* x, const double* y,
               Index slot, Index other_slot, double* r2) {
  if (metric.inverse_bandwidth.empty())
    return sum_squares<false>(shape, metric, x, y, slot, other_slot, r2);
  sum_squares<true>(shape, metric, x, y, slot, other_slot, r2);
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

void add_powers(const PageShape& shape, const double* h, double& total, double& fourth,
                double& lagged) {
  std::array<double, kMaxPageLanes + 1> next;
  std::memcpy(next.data(), h, shape.lanes * sizeof(double));
  next[shape.lanes] = 0;
  next[shape.blocks] = h[0];
  std::array<Vec, 3> sums{};
  for (Index lane = 0; lane < shape.lanes; lane += kLanes) {
    const Vec v = load(h + lane);
    sums[0] += v;
    sums[1] += (v * v) * (v * v);
    sums[2] += v * load(&next[lane + 1]);
  }
  total += sum(sums[0]);
  fourth += sum(sums[1]);
  lagged += sum(sums[2]);
}

// `slots` is an Index, or a constant for which the compiler can unroll the loop over a block.
template <class Slots>
MMDKIT_INLINE void serial_sums(const PageShape& shape, Slots slots, const double* page,
                               const double* centre, const double* inverse_scale,
                               const double* upcoming, double* sums) {
  const Index dim = shape.dim;
  const Index lanes = shape.lanes;
  // Clipping lanes past the last block to zero keeps them out of every sum.
  alignas(Vec) std::array<double, kMaxPageLanes> high;
  alignas(Vec) std::array<double, kMaxPageLanes> low;
  for (Index i = 0; i < lanes; ++i) {
    high[i] = i < shape.blocks ? 1 : 0;
    low[i] = -high[i];
  }
  alignas(Vec) std::array<double, kMaxPageLanes + 1> leading;  // ψ of each block's first row
  leading[lanes] = 0;
  for (Index j = 0; j < dim; ++j) {
    const Vec shift = splat(centre[j] * inverse_scale[j]);
    const Vec scale = splat(inverse_scale[j]);
    std::array<Vec, kSerialSums> total{};
    const auto score = [&](Index slot, Index lane) {
      const Vec z = load(page + (slot * dim + j) * lanes + lane) * scale - shift;
      const Vec psi = min(max(z, load(&low[lane])), load(&high[lane]));
      total[0] += psi;
      total[1] += magnitude(psi);
      total[4] += psi * psi;
      return psi;
    };
    for (Index lane = 0; lane < lanes; lane += kLanes) {
      store(&leading[lane], score(0, lane));
    }
    leading[shape.blocks] = leading[0];
    for (Index lane = 0; lane < lanes; lane += kLanes) {
      prefetch(upcoming, kLanes);
      Vec previous = load(&leading[lane]);
      for (Index slot = 1; slot < slots - 1; ++slot) {
        const Vec psi = score(slot, lane);
        total[2] += previous * psi;
        total[3] += magnitude(previous * psi);
        previous = psi;
      }
      const Vec last = score(slots - 1, lane);
      const Vec next = load(&leading[lane + 1]);
      total[2] += last * (previous + next);
      total[3] += magnitude(last) * (magnitude(previous) + magnitude(next));
    }
    for (Index i = 0; i < kSerialSums; ++i) add_to(sums + (i * dim + j) * kPad, total[i]);
  }
}

void add_serial(const PageShape& shape, const double* page, const double* centre,
                const double* inverse_scale, const double* upcoming, double* sums) {
  if (shape.slots == 2) {
    serial_sums(shape, std::integral_constant<Index, 2>{}, page, centre, inverse_scale, upcoming,
                sums);
  } else {
    serial_sums(shape, shape.slots, page, centre, inverse_scale, upcoming, sums);
  }
}

}  // namespace

const StreamOps kStreamOps{fill_page,  distances,  add_h,      add_products,
                           add_powers, add_serial, play_rounds};

}  // namespace mmdkit::simd
