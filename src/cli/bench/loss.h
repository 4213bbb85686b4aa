#pragma once

#include "cli/bench/results.h"

namespace nccl_ucx::cli {

// Turns the report's `losses` into findings, and warns of each.
void findLoss(BenchReport& report);

}  // namespace nccl_ucx::cli
