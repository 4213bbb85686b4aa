#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "base/settings.h"
#include "link/address.h"

namespace nccl_ucx::ucx {

enum class GpuAccess : uint8_t { None, PeerMemory, DmaBuf, Staged };

// A NIC port that UCX can drive.
struct Device {
  std::string name;                     // as UCX_NET_DEVICES spells it: "eth0", "mlx5_0:1"
  std::vector<std::string> transports;  // the UCX transports to use on it
  bool rdma = false;
  bool canPut = false;  // one of the transports writes remote memory without the remote CPU
  GpuAccess gpu = GpuAccess::None;
  std::string pciPath;  // empty if there is none
  uint64_t guid = 0;
  int port = 0;
  int speed = 0;              // Mbit/s
  link::Address linkAddress;  // where this process listens for the handshake; port 0
  bool roce = false;
  int partitionKey = -1;  // the key that NCCL_IB_PKEY points to, if that is set
  bool mayHaveDataDirect = false;

  // Over Data Direct, GPU data takes another PCIe path than the notice in host memory, and may arrive later.
  bool needsFlush() const { return mayHaveDataDirect && gpu == GpuAccess::DmaBuf; }
};

// The devices to offer NCCL, in its order. Throws, naming the cause, if there is none.
std::vector<Device> discoverDevices(const Settings& settings, const Environment& environment);

}  // namespace nccl_ucx::ucx
