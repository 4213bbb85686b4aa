#pragma once

#include <memory>
#include <vector>

#include "ucx/worker.h"

namespace nccl_ucx::net::cm {

// This process's side of a handshake.
struct Side {
  uintptr_t context;
  std::shared_ptr<ucx::Worker> worker;
  oob::PeerInfo self;
  std::vector<oob::PortInfo> ports;      // of the device that NCCL asked for
  std::vector<oob::PortInfo> standby{};  // under failover, one for a device of one port, if there is any
  std::vector<oob::Detour> detours{};    // a caller's
};

}  // namespace nccl_ucx::net::cm
