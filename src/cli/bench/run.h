#pragma once

#include "cli/bench/options.h"
#include "cli/bench/results.h"

namespace nccl_ucx::cli {

// Finds the other nodes, if there are any, and leads the measurements or serves the process that does.
void runBench(const BenchOptions& options, BenchReport& report);

}  // namespace nccl_ucx::cli
