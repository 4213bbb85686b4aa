#pragma once

#include <sched.h>

namespace nccl_ucx::cli {

// Keeps the polling thread on one CPU.
class Pinning {
 public:
  // Pins the caller. The index counts the CPUs that it is allowed, and wraps around.
  explicit Pinning(int index);

  // Threads inherit the pin, and a plugin's own would then compete with the poller, as they do not in NCCL.
  void freeOtherThreads() const;

 private:
  cpu_set_t allowed_;
  cpu_set_t pinned_;
};

bool hasOnlyOneCpu();

}  // namespace nccl_ucx::cli
