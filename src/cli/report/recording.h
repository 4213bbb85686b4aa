#pragma once

#include <string>
#include <vector>

#include "cli/report/job.h"

namespace nccl_ucx::cli::report {

// A TracedEnd with numbers for its names, since an all-to-all of 1,024 ranks has two million.
struct RecordedEnd {
  uint64_t connection = 0;
  LinkEnd own;
  uint32_t peer = 0;
  bool sends = false;
  std::vector<Transfer> transfers;  // in posting order; never empty
};

// The traces of one run, before their ends are matched.
struct Recording {
  std::vector<Process> processes;
  std::vector<std::string> devices{""};
  std::vector<RecordedEnd> ends;
};

// Warns of what is missing or left out. Names every file that cannot be read, and then throws.
Recording readRecording(const std::vector<std::string>& files, const std::optional<std::string>& job);

}  // namespace nccl_ucx::cli::report
