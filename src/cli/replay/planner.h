#pragma once

#include "cli/replay/plan.h"

namespace nccl_ucx::cli {

// Reads and matches one job's traces. Warns of those that are incomplete, and throws if they do not fit
// together.
ReplayPlan planReplay(const std::vector<std::string>& files);

}  // namespace nccl_ucx::cli
