// The choice of instruction set, threads and interrupts.
#include <atomic>
#include <chrono>
#include <exception>
#include <string>
#include <thread>

#include "bindings/common.hpp"
#include "parallel/blocks.hpp"
#include "parallel/fork.hpp"

namespace mmdkit {
namespace {

std::atomic<const simd::Table*> active_table{nullptr};

// Best first.
std::vector<std::string> supported_simd() {
  std::vector<std::string> names;
#ifdef MMDKIT_HAS_AVX512
  if (__builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512dq") &&
      __builtin_cpu_supports("avx512vl") && __builtin_cpu_supports("fma")) {
    names.emplace_back("avx512");
  }
#endif
#ifdef MMDKIT_HAS_AVX2
  if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma")) names.emplace_back("avx2");
#endif
  names.emplace_back("baseline");
  return names;
}

unsigned long main_thread = 0;

// Python runs signal handlers on its main thread alone, so no other need wait for the GIL.
void check_signals() {
  if (PyThread_get_thread_ident() != main_thread) return;
  const pybind11::gil_scoped_acquire gil;
  if (PyErr_CheckSignals() != 0) throw pybind11::error_already_set();
}

// While Python shuts down, it ends a daemon thread that asks for the GIL back by unwinding its
// stack. That meets a destructor in every binding, and would abort the process. Such a thread
// sleeps instead until the process is gone, as it does by itself from Python 3.14 on.
void park_daemon_threads() {
  static const std::terminate_handler previous = std::set_terminate([] {
    while (PyThread_get_thread_ident() != main_thread && !std::current_exception()) {
      std::this_thread::sleep_for(std::chrono::hours(1));
    }
    previous();
  });
}

}  // namespace

const simd::Table& simd::active() {
  const Table* table = active_table;
  if (table == nullptr) throw std::logic_error("no SIMD path has been selected");
  return *table;
}

void bindings::bind_runtime(py::module_& module) {
  module.def("supported_simd", supported_simd);
  module.def("active_simd", [] { return simd::active().name; });
  module.def("select_simd", [](const py::capsule& capsule) {
    const void* table = PyCapsule_GetPointer(capsule.ptr(), simd::kCapsuleName);
    if (table == nullptr) throw py::error_already_set();
    active_table = static_cast<const simd::Table*>(table);
  });
  module.def("initialise", [](int cpu_quota) { parallel::initialise(check_signals, cpu_quota); });
  module.def("set_main_thread", [](unsigned long id) { main_thread = id; });
  module.def("park_daemon_threads", park_daemon_threads);
  module.def("thread_count", parallel::thread_count);
  module.def("pool_lost", parallel::pool_lost);
  module.def("openmp_version", parallel::openmp_version);
#ifdef __clang__
  module.attr("compiler") = "Clang " __clang_version__;
#else
  module.attr("compiler") = "GCC " __VERSION__;
#endif
}

}  // namespace mmdkit
