#pragma once

#include <deque>

#include "cli/bench/options.h"
#include "cli/bench/results.h"

namespace nccl_ucx::cli {

// Tests pairs of a job's nodes, and flags the slow links and the nodes whose set-up differs. A node or link
// that fails is reported, and the rest carry on.
void runSurvey(std::deque<Node>& ranks, const BenchOptions& options, BenchReport& report);

}  // namespace nccl_ucx::cli
