#pragma once

#include <memory>

#include "telemetry/recorder.h"

namespace nccl_ucx::telemetry {

// Wraps a connection so that its transfers are recorded. One that is not wrapped pays nothing.
ConnectionHandle traced(ConnectionHandle connection, Direction direction, std::shared_ptr<Recorder> recorder);

}  // namespace nccl_ucx::telemetry
