#pragma once

#include "cli/report/html.h"
#include "cli/report/job.h"
#include "cli/report/timeline.h"

namespace nccl_ucx::cli::report {

// The timeline must have some throughput.
Html throughputChart(const Timeline& timeline);
// A symbol, and what it stands for.
std::string markName(Mark::Kind kind);
const char* markStyle(Mark::Kind kind);

// The share of the messages, and of the bytes, in each power of two. The job must have a message.
Html sizeChart(const Job& job);

}  // namespace nccl_ucx::cli::report
