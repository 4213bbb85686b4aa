#pragma once

#include <functional>

#include "cli/control/connections.h"
#include "cli/control/options.h"

namespace nccl_ucx::cli {

// Answers a Replay request inside an agent.
using ReplayHandler = std::function<Timing(Network&, Connections&, const Replay&)>;

// The life of an agent: loads `candidate`, answers requests until told to finish or until one fails, and
// exits.
[[noreturn]] void runAgent(Channel& channel, const Candidate& candidate, const Start& start,
                           const ReplayHandler& replay);

}  // namespace nccl_ucx::cli
