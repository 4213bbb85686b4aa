#pragma once

#include <string>
#include <vector>

#include "cli/report/job.h"

namespace nccl_ucx::cli::report {

// Something to point out on the timeline.
struct Mark {
  enum class Kind { Fault, Recovery, Gap, Incomplete };

  Kind kind;
  Interval time;  // from the first request of the job
  std::string text;
};

struct Timeline {
  std::vector<double> offsets;  // for each machine: its clock's reading at the job's first request
  double length = 0;
  std::vector<double> throughput;  // of the whole job, in equal steps of time
  std::vector<Mark> marks;         // in order of time

  double sinceStart(const Process& process, double time) const { return time - offsets[process.machine]; }
};

// `clockOffsets` says how far each machine's clock is ahead.
Timeline timelineOf(const Job& job, const std::vector<double>& clockOffsets);

}  // namespace nccl_ucx::cli::report
