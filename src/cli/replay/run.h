#pragma once

#include "cli/replay/results.h"

namespace nccl_ucx::cli {

// Plays the traces of one job through each candidate, with a process for each rank.
void runReplay(const std::vector<std::string>& files, const PluginOptions& options, ReplayReport& report);

}  // namespace nccl_ucx::cli
