#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

namespace nccl_ucx::ucx {

inline constexpr int kPartitionKeyBits = 0x7fff;  // the top bit is the membership

struct RdmaPort {
  std::string adapter;  // "mlx5_0"
  int number = 0;
  bool active = false;
  bool roce = false;
  bool infiniBand = false;  // an EFA port is neither this nor RoCE
  bool efa = false;
  int speed = 0;  // Mbit/s
  uint64_t guid = 0;
  std::string pciPath;  // of the first function at its PCI address, as NCCL wants it; empty if there is none
  std::string cardPciPath;  // the same, but for a virtual function that of its physical one

  std::string name() const { return adapter + ":" + std::to_string(number); }
};

struct Gid {
  int index = 0;
  std::array<uint8_t, 16> address{};
  int version = 0;  // of RoCE

  // "3 (192.0.2.1, v2)"
  std::string text() const;
};

// What the kernel says of the NICs. UCX's own figures are those of a model.
class Sysfs {
 public:
  explicit Sysfs(std::string root = "/sys") : root_(std::move(root)) {}

  // In NCCL's order: by PCI address, and those without one last.
  std::vector<RdmaPort> rdmaPorts() const;
  // Empty if the port's table has no key there.
  std::optional<int> partitionKey(const RdmaPort& port, int index) const;

  // Those that are in use, by index.
  std::vector<Gid> gids(const RdmaPort& port) const;
  // For "0009:01:00.0". Empty if there is none.
  std::string pciPath(const std::string& function) const;
  bool hasSlingshot() const;

  // For "eth0" or "mlx5_0:1". True unless the kernel says otherwise.
  bool hasCarrier(const std::string& device, bool rdma) const;

  std::vector<std::string> interfaces() const;
  int interfaceSpeed(const std::string& name) const;
  // For a bond or a VLAN, that of the first link under it. Empty if there is none.
  std::string interfacePciPath(const std::string& name) const;

 private:
  std::string root_;
};

}  // namespace nccl_ucx::ucx
