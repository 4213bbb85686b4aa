#pragma once

#include "cli/bench/options.h"
#include "cli/control/pair.h"

namespace nccl_ucx::cli {

// Exchanges a few messages of growing sizes. If they stop arriving, throws within `linkTimeout`, and says
// whether the link is dead or has a wrong MTU. It works with any plugin and any transport.
void testLink(Pair& pair, const BenchOptions& options);

}  // namespace nccl_ucx::cli
