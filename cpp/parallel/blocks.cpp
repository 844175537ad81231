#include "parallel/blocks.hpp"

#include <algorithm>
#include <atomic>
#include <chrono>
#include <exception>

#ifdef _OPENMP
#include <omp.h>

#include "parallel/fork.hpp"
#endif

namespace mmdkit::parallel {
namespace {

constexpr double kThreadedCost = 50e3;  // waking a thread takes a few microseconds
constexpr Index kPartialSums = Index{1} << 20;

void (*interrupt_check)() = nullptr;

#ifdef _OPENMP
int default_threads = 0;
int quota_threads = 1;

void for_blocks_threaded(Index count, int threads, const std::function<void(Index, int)>& body) {
  std::atomic<Index> next{0};
  std::atomic<bool> failed{false};
  std::exception_ptr failure;
  // Always the whole team: libgomp ends and restarts threads when the team's size changes.
#pragma omp parallel num_threads(threads)
  {
    const int thread = omp_get_thread_num();
    try {
      for (Index block = next++; block < count && !failed; block = next++) {
        body(block, thread);
        if (thread == 0) poll_interrupt();
      }
    } catch (...) {
      if (!failed.exchange(true)) failure = std::current_exception();
    }
  }
  if (failure) std::rethrow_exception(failure);
}
#endif

}  // namespace

void poll_interrupt() {
  using Clock = std::chrono::steady_clock;
  thread_local Clock::time_point due;
  const auto now = Clock::now();
  if (now < due || interrupt_check == nullptr) return;
  due = now + std::chrono::milliseconds(100);
  interrupt_check();
}

int thread_count() {
#ifdef _OPENMP
  if (pool_lost()) return 1;
  const int asked = omp_get_max_threads();
  return asked == default_threads ? std::min(asked, quota_threads) : asked;
#else
  return 1;
#endif
}

int openmp_version() {
#ifdef _OPENMP
  return _OPENMP;
#else
  return 0;
#endif
}

void initialise(void (*check_interrupt)(), [[maybe_unused]] int cpu_quota) {
  interrupt_check = check_interrupt;
#ifdef _OPENMP
  default_threads = omp_get_num_procs();
  quota_threads = std::max(cpu_quota, 1);
  guard_against_forks();
#endif
}

void for_blocks(Index count, double cost, const std::function<void(Index, int)>& body) {
  [[maybe_unused]] const int threads = count > 1 && cost >= kThreadedCost ? thread_count() : 1;
#ifdef _OPENMP
  if (threads > 1) return for_blocks_threaded(count, threads, body);
#endif
  for (Index block = 0; block < count; ++block) {
    body(block, 0);
    poll_interrupt();
  }
}

std::vector<double> sum_blocks(Index count, Index width, double cost,
                               const std::function<void(Index, int, double*)>& body) {
  const Index stride = padded(width) + kPad;  // threads never share a cache line
  const Index wave = std::min(count, std::max<Index>(kPartialSums / stride, thread_count()));
  std::vector<double> total(width);
  std::vector<double> partial;
  for (Index first = 0; first < count; first += wave) {
    const Index size = std::min(wave, count - first);
    partial.assign(size * stride, 0.0);
    for_blocks(size, cost * size / count, [&](Index block, int thread) {
      body(first + block, thread, &partial[block * stride]);
    });
    for (Index block = 0; block < size; ++block) {
      for (Index j = 0; j < width; ++j) total[j] += partial[block * stride + j];
    }
  }
  return total;
}

}  // namespace mmdkit::parallel
