#pragma once

#include "cli/report/analysis.h"

namespace nccl_ucx::cli::report {

// Puts the job to the rules, as a whole and part by part, and adds the faults that the plugin recorded. Sets
// the findings, `isSlow`, `isLate` and `comparedLinks`.
void addFindings(Analysis& analysis);

}  // namespace nccl_ucx::cli::report
