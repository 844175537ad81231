#include "parallel/fork.hpp"

#ifdef _OPENMP
#include <dlfcn.h>
#include <omp.h>
#include <pthread.h>

#ifdef __linux__
#include <link.h>

#include <cstring>
#include <fstream>
#include <sstream>
#include <string>
#endif

namespace mmdkit::parallel {
namespace {

bool lost = false;

// Other libraries may share the runtime, and would wait on the same missing threads.
void abandon_pool() {
  lost = true;
  omp_set_num_threads(1);
}

// The path of the shared library that holds `function`.
template <class Function>
const char* library_of(Function* function) {
  Dl_info info{};
  return dladdr(reinterpret_cast<void*>(function), &info) != 0 ? info.dli_fname : "";
}

// The compiler does not settle this: conda-forge installs LLVM's runtime under libgomp's name.
bool runtime_is_llvm() {
  void* runtime = dlopen(library_of(omp_get_max_threads), RTLD_LAZY | RTLD_NOLOAD);
  if (runtime == nullptr) return true;  // the safe guess
  const bool found = dlsym(runtime, "__kmpc_fork_call") != nullptr;
  dlclose(runtime);
  return found;
}

#ifdef __linux__
bool forked_without_exec() {
  constexpr unsigned kForkNoExec = 0x40;  // PF_FORKNOEXEC
  constexpr int kFieldsBeforeFlags = 6;   // after the name in brackets; see proc_pid_stat(5)
  std::string text;
  std::getline(std::ifstream("/proc/self/stat"), text, '\0');
  std::istringstream fields(text.substr(text.rfind(')') + 1));
  for (int i = 0; i < kFieldsBeforeFlags; ++i) fields >> text;
  unsigned flags = 0;
  fields >> flags;
  return (flags & kForkNoExec) != 0;
}

// Libraries are visited in the order of loading, until the visitor returns other than zero.
bool runtime_loaded_before_core() {
  // Looked up first: dladdr takes a loader lock, which must not be taken inside the visitor.
  static const char* const runtime = library_of(omp_get_max_threads);
  static const char* const core = library_of(pool_lost);
  const auto visit = [](dl_phdr_info* library, size_t, void*) {
    if (std::strcmp(library->dlpi_name, runtime) == 0) return 1;
    return std::strcmp(library->dlpi_name, core) == 0 ? -1 : 0;
  };
  return dl_iterate_phdr(visit, nullptr) == 1;
}
#endif

}  // namespace

void guard_against_forks() {
#ifdef __linux__
  // No handler of ours saw that fork, and the parent may have started a pool in the same runtime.
  if (forked_without_exec() && runtime_loaded_before_core()) abandon_pool();
#endif
  // libgomp can end its threads before a fork. LLVM's runtime cannot do so safely.
  if (runtime_is_llvm()) {
    pthread_atfork(nullptr, nullptr, abandon_pool);
  } else if (!lost) {
    pthread_atfork([] { omp_pause_resource_all(omp_pause_soft); }, nullptr, nullptr);
  }
}

bool pool_lost() { return lost; }

}  // namespace mmdkit::parallel
#else
bool mmdkit::parallel::pool_lost() { return false; }
#endif
