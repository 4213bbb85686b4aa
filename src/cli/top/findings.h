#pragma once

#include "cli/diagnose/finding.h"
#include "cli/top/job.h"

namespace nccl_ucx::cli::top {

// A diagnose::Finding, with places for its ends. A `pid` of 0 stands for a whole host, or an unknown process.
struct Finding {
  const char* kindName() const { return diagnose::namesOf(kind).name; }

  diagnose::Kind kind;
  std::string text;
  std::string job;
  Place from;
  std::optional<Place> to{};
};

// The gravest first, and a few of each kind for a job at most. If there are several jobs, each text names its
// own.
std::vector<Finding> findingsIn(std::span<const Process> processes);

}  // namespace nccl_ucx::cli::top
