#pragma once

#include <optional>
#include <string>
#include <vector>

#include "cli/report/job.h"
#include "cli/report/lateness.h"
#include "cli/report/link_speeds.h"
#include "cli/report/timeline.h"

namespace nccl_ucx::cli::report {

struct Finding {
  std::string kind;  // as in the JSON document
  std::string title;
  std::string text;
  std::optional<diagnose::Place> process{};  // with a port, if that is what is at fault
  std::optional<diagnose::Place> from{};     // of the worst link, if there are several
  std::optional<diagnose::Place> to{};
};

struct Analysis {
  Job job;
  Timeline timeline;
  std::vector<LinkSpeed> speeds;                  // for each link
  std::vector<std::optional<Lateness>> lateness;  // for each process
  size_t comparedLinks = 0;
  std::vector<bool> isSlow;  // for each link
  std::vector<bool> isLate;  // for each process

  std::vector<Finding> findings;
  std::string summary;  // the size of the job
  std::string scope;    // how much of it could be judged

  // What to say if there is no finding.
  const char* nothingFound() const {
    return comparedLinks > 0 ? "No slow link, late rank or fault was found"
                             : "No late rank or fault was found. No link could be judged: that takes the "
                               "traces of both ends, and messages of 16 KiB or more";
  }
  // The first `count` links: those found slow, then the others by rising speed, then those with no speed.
  std::vector<uint32_t> slowestLinks(size_t count) const;
};

}  // namespace nccl_ucx::cli::report
