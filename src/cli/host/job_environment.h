#pragma once

#include <string>
#include <utility>
#include <vector>

namespace nccl_ucx::cli {

using Variables = std::vector<std::pair<std::string, std::string>>;

// What makes NCCL and RCCL load this command's own plugin, given the environment as it stands. Warns of each
// value that this overrides.
Variables jobEnvironment();

}  // namespace nccl_ucx::cli
