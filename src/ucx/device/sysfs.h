#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

namespace nccl_ucx::ucx {

struct RdmaPort {
  std::string adapter;  // "mlx5_0"
  int number = 0;
  bool active = false;
  bool roce = false;
  bool mayHaveDataDirect = false;  // a second way into the GPU, beside its own PCIe link
  int speed = 0;                   // Mbit/s
  uint64_t guid = 0;
  std::string pciPath;  // of the card's first function, as NCCL wants it; empty if there is none

  std::string name() const { return adapter + ":" + std::to_string(number); }
};

// What the kernel says of the NICs. UCX's own figures are those of a model.
class Sysfs {
 public:
  explicit Sysfs(std::string root = "/sys") : root_(std::move(root)) {}

  // In NCCL's order: by PCI address, and those without one last.
  std::vector<RdmaPort> rdmaPorts() const;
  // Empty if the port's table has no key there.
  std::optional<int> partitionKey(const RdmaPort& port, int index) const;

  // For "eth0" or "mlx5_0:1". True unless the kernel says otherwise.
  bool hasCarrier(const std::string& device, bool rdma) const;

  int interfaceSpeed(const std::string& name) const;
  // For a bond or a VLAN, that of the first link under it. Empty if there is none.
  std::string interfacePciPath(const std::string& name) const;

 private:
  std::string root_;
};

}  // namespace nccl_ucx::ucx
