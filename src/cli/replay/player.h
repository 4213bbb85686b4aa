#pragma once

#include "cli/control/connections.h"
#include "cli/replay/plan.h"

namespace nccl_ucx::cli {

// Plays one rank's part. `connections` are those of its PlannedRank, in that order.
Timing playRank(Network& network, const Connections& connections, const ReplayPlan& plan,
                const Replay& replay);

}  // namespace nccl_ucx::cli
