#pragma once

#include "cli/report/job.h"
#include "cli/report/recording.h"

namespace nccl_ucx::cli::report {

// Pairs each send with its receive, and gathers the connections into links.
Job matchEnds(Recording recording);

}  // namespace nccl_ucx::cli::report
