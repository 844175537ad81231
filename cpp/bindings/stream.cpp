#include <algorithm>
#include <bit>
#include <limits>
#include <optional>
#include <utility>

#include "bindings/common.hpp"
#include "simd/stream_ops.hpp"
#include "stream/moments.hpp"
#include "stream/replay.hpp"
#include "stream/sequential.hpp"
#include "stream/shuffle.hpp"

namespace mmdkit::bindings {
namespace {

constexpr Index kMaxRows = std::numeric_limits<Index>::max() / 8;

void require_paired(const Array& x, const Array& y) {
  require(x.ndim() == 2 && y.ndim() == 2 && x.shape(0) == y.shape(0) && x.shape(1) == y.shape(1) &&
              x.shape(1) > 0,
          "x and y must have one shape, (n, dim)");
}

Index page_rows(Index block_size) {
  require(block_size >= 2 && block_size <= stream::kMaxBlockSize, "block_size is out of range");
  return stream::page_rows(block_size);
}

// Returns the moments and the serial sums, or None if a value is not finite. Rows past the last
// whole block are ignored.
std::optional<py::tuple> sum_moments(const std::vector<Kernel>& kernels, const Array& x,
                                     const Array& y, Index block_size,
                                     const std::optional<Array>& scaling) {
  require_paired(x, y);
  page_rows(block_size);
  const Index count = std::ssize(kernels);
  const Index dim = x.shape(1);
  require(count > 0 && count <= stream::kMaxKernels, "the number of kernels is out of range");
  require(std::ranges::all_of(kernels, [dim](const Kernel& kernel) { return kernel.dim == dim; }),
          "a kernel and the data differ in dimension");
  require(!scaling || scaling->size() == 4 * dim, "scaling must be (2, 2, dim)");
  const stream::Rows rows{x.data(), y.data(), x.shape(0) / block_size, block_size, dim};
  const double* scales = scaling ? scaling->data() : nullptr;
  const auto sums = without_gil([&] { return stream::sum_moments(kernels, rows, scales); });
  if (!sums.finite) return std::nullopt;
  using namespace py::literals;
  const py::dict moments("blocks"_a = rows.blocks, "total"_a = to_array(sums.total),
                         "fourth"_a = to_array(sums.fourth), "lagged"_a = to_array(sums.lagged),
                         "nonzero"_a = to_array(sums.nonzero),
                         "products"_a = Array({count, count}, sums.products.data()),
                         "pair_products"_a = Array({count, count}, sums.pair_products.data()));
  return py::make_tuple(moments, Array({Index{2}, simd::kSerialSums, dim}, sums.serial.data()));
}

void require_stretch(Index n, Index first, Index count) {
  require(n >= 0 && n < kMaxRows && first >= 0 && count >= 0 && count <= n - first,
          "the stretch must lie within the rows");
}

IndexArray shuffled_positions(Index n, std::uint64_t seed, Index first, Index count) {
  require_stretch(n, first, count);
  IndexArray positions(count);
  Index* out = positions.mutable_data();
  without_gil([&] { stream::shuffled_positions(n, seed, first, count, out); });
  return positions;
}

void shuffled_rows(const Array& values, std::uint64_t seed, Index first, Array& rows) {
  require(values.ndim() == 2 && values.shape(1) > 0, "values must be (n, dim)");
  require(rows.ndim() == 2 && rows.shape(1) == values.shape(1), "out must be (count, dim)");
  const Index count = rows.shape(0);
  const Index n = values.shape(0);
  const Index dim = values.shape(1);
  require_stretch(n, first, count);
  double* out = rows.mutable_data();
  without_gil([&] { stream::shuffled_rows(values.data(), n, dim, seed, first, count, out); });
}

// Returns the bettors' new state and the peak wealth. A state of None starts the games.
std::pair<Array, double> play(const Array& frequencies, const Array& origin,
                              const std::optional<Array>& state, const Array& x, const Array& y,
                              Index played) {
  require_paired(x, y);
  const Index dim = x.shape(1);
  require(frequencies.ndim() == 3 && frequencies.size() > 0 && frequencies.shape(1) == dim &&
              frequencies.shape(2) % kPad == 0,
          "frequencies must be (kernels, dim, a multiple of 8)");
  require(origin.size() == dim, "origin must be (dim,)");
  require(played >= 0 && played < kMaxRows, "played is out of range");
  const Index count = frequencies.shape(0);
  const Index features = frequencies.shape(2);
  Array bettors({count, simd::kBettors, simd::kLedgerSize + 2 * features});
  require(!state || state->size() == bettors.size(), "the state does not match the frequencies");
  if (state) {
    std::copy_n(state->data(), bettors.size(), bettors.mutable_data());
  } else {
    std::fill_n(bettors.mutable_data(), bettors.size(), 0.0);
  }
  std::vector<simd::Game> games;
  games.reserve(count);
  for (Index k = 0; k < count; ++k) {
    games.push_back({dim, features, origin.data(), frequencies.data(k), bettors.mutable_data(k)});
  }
  const Index n = x.shape(0);
  return {bettors,
          without_gil([&] { return stream::peak_wealth(games, x.data(), y.data(), n, played); })};
}

std::pair<Index, Index> count_votes(const Array& x, const Array& y, const Array& inverse_scale) {
  require_paired(x, y);
  const Index n = x.shape(0);
  const Index dim = x.shape(1);
  require(inverse_scale.size() == dim, "inverse_scale must be (dim,)");
  const auto [near, far] = without_gil(
      [&] { return stream::count_votes(x.data(), y.data(), n, dim, inverse_scale.data()); });
  return {near, far};
}

using Words = py::array_t<std::uint64_t, kPlainLayout>;

py::tuple watch_replay(const std::optional<Words>& state, const Array& x, const Array& y) {
  using State = std::array<std::uint64_t, sizeof(stream::ReplayWatch) / sizeof(std::uint64_t)>;
  State words{};
  require(x.ndim() == 2 && y.ndim() == 2 && x.shape(0) == y.shape(0) && x.shape(1) == y.shape(1),
          "x and y must have one shape");
  require(!state || state->size() == std::ssize(words), "the state is of another size");
  if (state) std::copy_n(state->data(), words.size(), words.begin());
  auto watch = std::bit_cast<stream::ReplayWatch>(words);
  const Index n = x.shape(0), dim = x.shape(1);
  {
    const py::gil_scoped_release release;
    watch.update(x.data(), y.data(), n, dim);
  }
  py::list counts;
  for (const int sample : {0, 1}) {
    const auto [forward, backward, own, other, round_cells] = watch.recurrences(sample);
    counts.append(py::make_tuple(forward, backward, own, other, round_cells));
  }
  words = std::bit_cast<State>(watch);
  return py::make_tuple(Words(std::ssize(words), words.data()), counts);
}

}  // namespace

void bind_stream(py::module_& module) {
  module.attr("MAX_BLOCK_SIZE") = stream::kMaxBlockSize;
  module.attr("MAX_KERNELS") = stream::kMaxKernels;
  module.attr("FAR_LAG") = stream::kFarLag;
  module.def("page_rows", page_rows);
  module.def("sum_moments", sum_moments);
  module.def("shuffled_positions", shuffled_positions);
  module.def("shuffled_rows", shuffled_rows, py::arg(), py::arg(), py::arg(),
             py::arg().noconvert());
  module.def("all_finite", [](const Array& values) {
    return without_gil([&] { return stream::all_finite(values.data(), values.size()); });
  });
  module.def("play", play);
  module.attr("EARLY_ROWS") = stream::ReplayWatch::kEarlyRows;
  module.def("watch_replay", watch_replay, py::arg("state"), py::arg("x"), py::arg("y"));
  module.def("count_votes", count_votes);
}

}  // namespace mmdkit::bindings
