#pragma once

#include "cli/control/channel.h"
#include "cli/control/options.h"
#include "cli/replay/plan.h"

namespace nccl_ucx::cli {

// The life of an agent: loads `candidate`, answers requests until told to finish or until one fails, and
// exits.
[[noreturn]] void runAgent(Channel& channel, const Candidate& candidate, const Start& start,
                           const ReplayPlan* plan);

}  // namespace nccl_ucx::cli
