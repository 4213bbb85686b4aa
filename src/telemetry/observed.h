#pragma once

#include "nccl/common.h"
#include "telemetry/recorder.h"

namespace nccl_ucx::telemetry {

// Either may be null.
struct Observers {
  std::shared_ptr<Recorder> recorder;
  ncclProfilerCallback_t profiler;
  bool rdma;  // the profiler has a kind of event for each network
};

// Wraps a connection so that each buffer it sends or receives is an event in the trace, and for NCCL's
// profiler. With neither it stays as it is, and pays nothing.
ConnectionHandle observed(ConnectionHandle connection, Direction direction, Observers observers);

}  // namespace nccl_ucx::telemetry
