#pragma once

#include <string>
#include <vector>

#include "cli/report/analysis.h"

namespace nccl_ucx::cli::report {

// One HTML document, with no script and nothing to fetch. Its size has a bound, whatever that of the job.
std::string pageOf(const Analysis& analysis, const std::vector<std::string>& warnings);

}  // namespace nccl_ucx::cli::report
