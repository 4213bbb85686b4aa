#pragma once

#include "cli/diagnose/model.h"
#include "cli/report/job.h"

// The part of the evidence that comes from a trace's counters, if it has any.
namespace nccl_ucx::cli::report {

// What the process, its NICs and its sockets counted during `period`, which is on its own clock.
void addCounts(const Job& job, uint32_t process, Interval period, diagnose::Model& model);

// What each process waited for after its last transfer. False if the job cannot be said to have stood still.
bool addLastWaits(const Job& job, diagnose::Model& model);

}  // namespace nccl_ucx::cli::report
