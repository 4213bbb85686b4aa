#pragma once

#include <cstdint>
#include <string>

#include "base/settings.h"
#include "gpu/runtime.h"
#include "oob/interfaces.h"

namespace nccl_ucx::ucx {

enum class GpuAccess : uint8_t { None, PeerMemory, DmaBuf, Staged };

// A NIC port that UCX can drive.
struct Device {
  std::string name;       // as UCX_NET_DEVICES spells it: "eth0", "mlx5_0:1"
  std::string ncclName;   // of an RDMA port, as NCCL is told it
  std::string transport;  // the one of UCX's to use on it
  bool rdma = false;
  bool canPut = false;  // the NIC writes remote memory without the remote CPU
  gpu::Vendor gpuVendor = gpu::Vendor::Nvidia;
  GpuAccess gpu = GpuAccess::None;
  bool takesDmaBuf = false;  // registers GPU memory by NCCL's descriptor
  std::string pciPath;       // empty if there is none
  uint64_t guid = 0;
  int port = 0;
  int speed = 0;                     // Mbit/s
  oob::Address controlAddress;       // where this process listens for control sockets; port 0
  std::string controlInterface;      // which has that address, or had it at start-up
  oob::Address spareControlAddress;  // under failover an RDMA port listens here too, unless it is empty
  bool bindsSource = false;  // TCP connections take this interface only if they are bound to its address
  PortRange tcpPorts{};      // where UCX may listen
  bool roce = false;
  int gidIndex = -1;      // on RoCE; -1 lets UCX choose
  int partitionKey = -1;  // if the user chose one
  int rail = -1;          // these two as NCCL_IB_HCA gives them
  int plane = -1;
  bool hasDataDirect = false;   // a second PCIe function, beside the GPU, which UCX can use for a DMA-BUF
  bool usesDataDirect = false;  // `pciPath` is then that function's

  // As UCT names them.
  const char* component() const { return rdma ? "ib" : "tcp"; }
  std::string domain() const { return rdma ? name.substr(0, name.rfind(':')) : "tcp"; }

  // DHCP may have given the interface another since.
  oob::Address presentAddress() const { return oob::presentAddress(controlInterface, controlAddress); }
  bool isDc() const { return transport.starts_with("dc"); }
  // Failover needs an endpoint whose end stops the peer's writes, and only its own.
  bool canFailOver() const { return !rdma || transport.starts_with("rc"); }
  bool hasGpuDirect() const { return gpu == GpuAccess::PeerMemory || gpu == GpuAccess::DmaBuf; }
  // Over Data Direct, GPU data takes another PCIe path than the completion message, and may arrive later.
  // This holds even with Data Direct switched off, since a needless flush costs only time.
  bool needsFlush() const { return hasDataDirect && takesDmaBuf; }
};

}  // namespace nccl_ucx::ucx
