#include "cli/host/pinning.h"

#include <unistd.h>

#include <filesystem>

#include "base/status.h"

namespace nccl_ucx::cli {

Pinning::Pinning(int index) {
  if (sched_getaffinity(0, sizeof allowed_, &allowed_) != 0) throw systemError("cannot pin (try --no-pin)");
  index %= CPU_COUNT(&allowed_);
  pinned_ = allowed_;
  for (int cpu = 0; cpu < CPU_SETSIZE; ++cpu) {
    if (CPU_ISSET(cpu, &pinned_) && index-- != 0) CPU_CLR(cpu, &pinned_);
  }
  sched_setaffinity(0, sizeof pinned_, &pinned_);
}

void Pinning::freeOtherThreads() const {
  for (const auto& entry : std::filesystem::directory_iterator("/proc/self/task")) {
    const pid_t thread = std::stoi(entry.path().filename());
    cpu_set_t current;
    if (thread == getpid() || sched_getaffinity(thread, sizeof current, &current) != 0) continue;
    if (CPU_EQUAL(&current, &pinned_)) sched_setaffinity(thread, sizeof allowed_, &allowed_);
  }
}

bool hasOnlyOneCpu() {
  cpu_set_t allowed;
  return sched_getaffinity(0, sizeof allowed, &allowed) == 0 && CPU_COUNT(&allowed) == 1;
}

}  // namespace nccl_ucx::cli
