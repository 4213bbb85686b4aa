#pragma once

#include "cli/diagnose/model.h"
#include "cli/top/job.h"

namespace nccl_ucx::cli::top {

// What a job's counters say of the last interval.
diagnose::Model modelOf(const Job& job);

}  // namespace nccl_ucx::cli::top
