#pragma once

#include <optional>
#include <string>
#include <vector>

#include "cli/report/job.h"
#include "cli/report/late_ranks.h"
#include "cli/report/link_speeds.h"
#include "cli/report/slow_links.h"
#include "cli/report/timeline.h"

namespace nccl_ucx::cli::report {

struct Finding {
  std::string kind;  // as in the JSON document
  std::string title;
  std::string text;
  std::optional<uint32_t> link;    // the slowest, if there are several
  std::optional<LinkEnd> process;  // with a device, if that is what is at fault
};

struct Analysis {
  Job job;
  Timeline timeline;
  std::vector<LinkSpeed> speeds;  // for each link
  LinkVerdict links;
  RankVerdict ranks;
  std::vector<bool> isSlow;  // for each link
  std::vector<bool> isLate;  // for each process

  std::vector<Finding> findings;
  std::string summary;  // the size of the job
  std::string scope;    // how much of it could be judged

  // What to say if there is no finding.
  const char* nothingFound() const {
    return links.compared > 0 ? "No slow link, late rank or fault was found"
                              : "No late rank or fault was found. No link could be judged: that takes the "
                                "traces of both ends, and messages of 16 KiB or more";
  }
  // The first `count` links: those found slow, then the others by rising speed, then those with no speed.
  std::vector<uint32_t> slowestLinks(size_t count) const;
};

// Warns of traces that are missing or incomplete, and throws if one cannot be read.
Analysis analyse(const std::vector<std::string>& files);

}  // namespace nccl_ucx::cli::report
