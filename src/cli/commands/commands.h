#pragma once

#include "cli/bench/results.h"
#include "cli/control/options.h"

// Each prints its results as it gets them, and reports a failure through the console or by throwing.
namespace nccl_ucx::cli {

void info(const Options& options, InfoReport& report);
void check(const Options& options, CheckReport& report);
void bench(const Options& options, BenchReport& report);
void replay(const Options& options, ReplayReport& report);

}  // namespace nccl_ucx::cli
