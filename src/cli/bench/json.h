#pragma once

#include "cli/bench/results.h"

namespace nccl_ucx::cli {

// The one document of --json. Its members are a promise to scripts: add, but never rename or remove.
void printJson(const std::string& command, const Report& report, int exitCode);

}  // namespace nccl_ucx::cli
