#pragma once

#include "cli/top/process.h"

namespace nccl_ucx::cli::top {

// Reads the counters of this host's processes: the caller's own, or everybody's if that is root. It only
// reads, so it cannot disturb a job.
class Monitor {
 public:
  Monitor();

  // What has happened since the last call, or since the start.
  std::vector<Process> look();

 private:
  std::map<uint64_t, Reading> last_;  // by process
};

// Whether this process is in a PID namespace other than the node's, and so may not see a job beside it.
bool isConfined();

}  // namespace nccl_ucx::cli::top
