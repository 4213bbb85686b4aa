#pragma once

#include <optional>
#include <vector>

#include "cli/report/job.h"

namespace nccl_ucx::cli::report {

// The time in which a peer waited for a process that had no request pending.
struct Lateness {
  double time = 0;
  double longest = 0;  // in one pause between its requests
  size_t pauses = 0;   // that make up a noticeable part of it
  double idle = 0;     // all its pauses, waited for or not
  double span = 0;     // from its first request to its last

  double share() const { return span > 0 ? time / span : 0; }
};

struct Straggler {
  uint32_t process = 0;
  bool wholeMachine = false;  // the traces cannot tell which of its processes is late
};

struct RankVerdict {
  std::vector<std::optional<Lateness>> lateness;  // for each process; empty if it cannot be judged
  double typicalTime = 0;
  std::vector<Straggler> stragglers;  // worst first
};

// The job's clocks must have been aligned.
RankVerdict findStragglers(const Job& job);

}  // namespace nccl_ucx::cli::report
