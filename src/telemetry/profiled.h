#pragma once

#include "base/connection.h"
#include "nccl/common.h"

namespace nccl_ucx::telemetry {

// Wraps a connection so that each buffer it sends or receives is an event for NCCL's profiler. One that is
// not wrapped pays nothing.
ConnectionHandle profiled(ConnectionHandle connection, ncclProfilerCallback_t callback, bool rdma);

}  // namespace nccl_ucx::telemetry
