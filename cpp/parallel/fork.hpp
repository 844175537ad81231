// A forked child inherits OpenMP's record of its pool but not the threads, and would wait on them
// for ever.
#pragma once

namespace mmdkit::parallel {

// Called once, at import, in a build with OpenMP.
void guard_against_forks();

// Whether this process must stay out of parallel regions.
bool pool_lost();

}  // namespace mmdkit::parallel
