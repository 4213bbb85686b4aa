#pragma once

#include <optional>
#include <vector>

#include "cli/report/job.h"

namespace nccl_ucx::cli::report {

// The time in which a peer waited for a process that had no request pending.
struct Lateness {
  double time = 0;
  double longest = 0;  // in one pause between its requests
  double idle = 0;     // all its pauses, waited for or not
  double span = 0;     // from its first request to its last

  double share() const { return span > 0 ? time / span : 0; }
};

// One for each process; empty if it cannot be judged. The job's clocks must have been aligned.
std::vector<std::optional<Lateness>> measureLateness(const Job& job);

}  // namespace nccl_ucx::cli::report
