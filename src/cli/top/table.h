#pragma once

#include "cli/top/cluster.h"

namespace nccl_ucx::cli::top {

// The findings, and then a row for each link, the worst first. Findings are wrapped to `width`.
std::vector<std::string> tabulate(const View& view, size_t mostRows, size_t width);

}  // namespace nccl_ucx::cli::top
