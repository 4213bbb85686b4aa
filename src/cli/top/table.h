#pragma once

#include "cli/top/cluster.h"

namespace nccl_ucx::cli::top {

// The findings, and then a row for each link, the worst first. Findings are wrapped to `width`.
std::vector<std::string> tabulate(const View& view, size_t mostRows, size_t width);

// Why `top` may have missed a job on the view's confined hosts, and what to do.
std::string confinementText(const View& view);

}  // namespace nccl_ucx::cli::top
