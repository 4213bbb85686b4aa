#pragma once

#include "cli/bench/results.h"
#include "cli/control/node.h"

namespace nccl_ucx::cli {

// Starts the node's first candidate and reads its set-up from the tables and from what nccl-ucx's plugin
// logs. If that throws, `report` holds what was learnt before the failure.
void inspect(Node& node, bool verbose, InfoReport& report);

}  // namespace nccl_ucx::cli
