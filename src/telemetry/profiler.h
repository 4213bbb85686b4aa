#pragma once

#include "nccl/common.h"

// Whether this process has a profiler to report to. NCCL gives every job a callback, and every transfer a
// handle for it, so neither tells.
namespace nccl_ucx::telemetry {

// For each `init`.
void setProfilerCallback(ncclProfilerCallback_t callback);

// Null unless NCCL may have loaded a profiler plugin. Ask for each connection: NCCL loads it after our
// `init`, but before it connects anything other than its bootstrap ring.
ncclProfilerCallback_t findProfilerCallback();

}  // namespace nccl_ucx::telemetry
