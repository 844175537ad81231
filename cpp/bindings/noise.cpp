#include <algorithm>
#include <string>
#include <utility>

#include "bindings/common.hpp"
#include "noise/sampler.hpp"
#include "parallel/blocks.hpp"

namespace mmdkit::bindings {
namespace {

// Wraps a Python function (seed, n) -> n draws.
class CallbackLaw final : public noise::Law {
 public:
  explicit CallbackLaw(py::function draw) : draw_(std::move(draw)) {}

  void fill(random::Key key, double* out, Index n) const override {
    const py::gil_scoped_acquire gil;
    const auto draws = draw_(key.fold(0).k0, n).cast<Array>();
    require(draws.size() == n, "the noise callback returned the wrong number of draws");
    std::copy_n(draws.data(), n, out);
  }

  [[nodiscard]] bool is_callback() const override { return true; }

 private:
  py::function draw_;
};

noise::LawPointer native_law(const std::string& name, const Array& parameters) {
#define MMDKIT_MATCH(law) \
  if (name == #law) return noise::make_##law(to_vector(parameters));
  MMDKIT_NOISE_LAWS(MMDKIT_MATCH)
#undef MMDKIT_MATCH
  throw std::invalid_argument("unknown noise law " + name);
}

noise::Sampler make_sampler(std::vector<noise::LawPointer> laws, const Array& bars) {
  require(bars.ndim() == 2 || (bars.ndim() == 3 && bars.shape(1) == bars.shape(2)),
          "error bars must be (rows, dim) or (rows, dim, dim)");
  return {std::move(laws), to_vector(bars), bars.shape(1), bars.ndim() == 3};
}

// One error for each listed row, as (count, dim).
Array draw(const noise::Sampler& sampler, const IndexArray& row_array, std::uint64_t seed) {
  const std::vector<Index> rows(row_array.data(), row_array.data() + row_array.size());
  const auto in_range = [&](Index row) { return row >= 0 && row < sampler.rows(); };
  require(sampler.rows() == 1 || std::all_of(rows.begin(), rows.end(), in_range),
          "a row has no error bar");
  constexpr Index kBlock = 16384;
  const Index count = std::ssize(rows);
  const Index dim = sampler.dim();
  Array errors({count, dim});
  double* out = errors.mutable_data();
  {
    const py::gil_scoped_release release;
    const double cost = sampler.is_callback() ? 0 : 5.0 * count * dim;
    parallel::for_blocks(ceil_div(count, kBlock), cost, [&](Index block, int) {
      const Index first = block * kBlock;
      const Index size = std::min(kBlock, count - first);
      std::vector<double> columns(dim * size);
      sampler.draw(random::Key{seed}.fold(block), &rows[first], size, 1, columns.data());
      for (Index i = 0; i < size; ++i) {
        for (Index j = 0; j < dim; ++j) out[(first + i) * dim + j] = columns[j * size + i];
      }
    });
  }
  return errors;
}

}  // namespace

void bind_noise(py::module_& module) {
  py::class_<noise::Law, noise::LawPointer>(module, "Law")
      .def(py::init(&native_law))
      .def(py::init([](py::function callback) -> noise::LawPointer {
        return std::make_shared<CallbackLaw>(std::move(callback));
      }));
  py::class_<noise::Sampler, std::shared_ptr<noise::Sampler>>(module, "Sampler")
      .def(py::init(&make_sampler))
      .def("draw", draw);
}

}  // namespace mmdkit::bindings
