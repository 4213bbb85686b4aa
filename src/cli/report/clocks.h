#pragma once

#include <vector>

#include "cli/report/job.h"

namespace nccl_ucx::cli::report {

// Sets each message's `departed`, and returns how far each machine's clock is ahead. Those offsets are good
// enough for a timeline, but not for timing a message.
std::vector<double> alignClocks(Job& job);

}  // namespace nccl_ucx::cli::report
