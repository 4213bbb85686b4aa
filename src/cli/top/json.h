#pragma once

#include "cli/top/cluster.h"

namespace nccl_ucx::cli::top {

void addJson(const View& view, Json& document);

}  // namespace nccl_ucx::cli::top
