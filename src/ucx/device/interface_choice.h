#pragma once

#include <string>
#include <vector>

#include "base/settings.h"
#include "ucx/config/device.h"
#include "ucx/device/machine.h"

// The IP interfaces' part in the choice of devices: they carry TCP, or the handshake of RDMA ports.
namespace nccl_ucx::ucx {

using DroppedInterfaces = std::vector<oob::InterfaceChoice::Dropped>;

struct TcpChoice {
  struct Kept {
    Device device;
    std::string why;
  };
  std::vector<Kept> kept;
  DroppedInterfaces dropped;
};

TcpChoice chooseTcpDevices(const Machine& machine, const Settings& settings, const Environment& environment,
                           bool ncclHasRdma);

struct HandshakeChoice {
  oob::Address address;  // none if no interface will do
  DroppedInterfaces dropped;
  std::string interface {};
  oob::Address spare{};  // on the second interface, if there is one
};

HandshakeChoice chooseHandshakeAddress(const Machine& machine, const Settings& settings);

}  // namespace nccl_ucx::ucx
