#pragma once

#include "base/connection.h"

namespace nccl_ucx::gpu {

// Wraps a connection that takes only host memory, so that it takes GPU memory too, by way of a copy.
ConnectionHandle staged(ConnectionHandle connection);

}  // namespace nccl_ucx::gpu
