// All threading goes through here. Work is cut into blocks whose bounds depend on the data alone,
// and partial sums are added in block order, so results have the same bits on any thread count.
#pragma once

#include <functional>
#include <vector>

#include "simd/table.hpp"

namespace mmdkit::parallel {

// Calls body(block, thread) for each block in [0, count), with thread < thread_count().
// `cost` is a rough total in nanoseconds; a small job stays on the calling thread.
// An interrupt or an exception ends the loop between blocks, so keep each under about 50 ms.
void for_blocks(Index count, double cost, const std::function<void(Index, int)>& body);

// Adds up the `width` numbers that body(block, thread, partial) adds to a zeroed `partial`.
// Memory stays bounded however many blocks there are.
std::vector<double> sum_blocks(Index count, Index width, double cost,
                               const std::function<void(Index, int, double*)>& body);

// Throws if the user has interrupted. Cheap. For long loops outside for_blocks.
void poll_interrupt();

int thread_count();
int openmp_version();  // zero in a build without OpenMP

// Called once, at import. `check_interrupt` throws to stop a job. `cpu_quota` caps the number of
// threads until the user sets one.
void initialise(void (*check_interrupt)(), int cpu_quota);

}  // namespace mmdkit::parallel
