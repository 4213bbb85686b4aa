#pragma once

#include <memory>
#include <vector>

#include "base/connection.h"
#include "ucx/worker.h"

namespace nccl_ucx::net {

// The workers behind one device: one for each port of a fused device.
using Workers = std::vector<std::shared_ptr<ucx::Worker>>;

// Makes one connection of several, which spreads each large message over all of them.
// A single rail is returned as it is.
ConnectionHandle bundle(std::vector<ConnectionHandle> rails);

}  // namespace nccl_ucx::net
