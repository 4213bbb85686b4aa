#include "telemetry/profiler.h"

#include <link.h>

#include <atomic>
#include <cstdlib>

#include "base/log.h"
#include "base/text.h"

namespace nccl_ucx::telemetry {
namespace {

std::atomic<ncclProfilerCallback_t> firstCallback = nullptr;
std::atomic<bool> hasSeveralCallbacks = false;
std::atomic<bool> isProfilerNamed = false;

// NCCL and RCCL load libnccl-profiler.so or librccl-profiler.so without being asked.
bool isProfilerLibraryLoaded() {
  const auto isProfiler = [](dl_phdr_info* library, size_t, void*) -> int {
    const std::string_view path = library->dlpi_name;
    const std::string_view name = path.substr(path.rfind('/') + 1);
    return name.starts_with("libnccl-profiler") || name.starts_with("librccl-profiler");
  };
  return dl_iterate_phdr(isProfiler, nullptr) != 0;
}

}  // namespace

void setProfilerCallback(ncclProfilerCallback_t callback) {
  const char* variable = std::getenv("NCCL_PROFILER_PLUGIN");
  const std::string_view name = cleaned(variable ? variable : "");
  if (!name.empty() && !equalIgnoringCase(name, "none")) isProfilerNamed = true;

  // Two copies of NCCL may lay their handles out differently, and a transfer does not say whose it is.
  ncclProfilerCallback_t first = nullptr;
  if (!callback || firstCallback.compare_exchange_strong(first, callback) || first == callback) return;
  if (!hasSeveralCallbacks.exchange(true))
    log::info("this process has two copies of NCCL, so new connections report to no profiler plugin");
}

ncclProfilerCallback_t findProfilerCallback() {
  const ncclProfilerCallback_t callback = firstCallback;
  if (!callback || hasSeveralCallbacks) return nullptr;
  return isProfilerNamed || isProfilerLibraryLoaded() ? callback : nullptr;
}

}  // namespace nccl_ucx::telemetry
