#pragma once

#include <string>
#include <vector>

#include "support/temporary_folder.h"
#include "ucx/device/device_choice.h"

namespace nccl_ucx::test {

oob::Address ipAddress(const std::string& text);
// From "192.0.2.1" and 24.
oob::Interface interfaceAt(const std::string& name, const std::string& ip, unsigned prefixLength = 24);

struct Adapter {
  std::string name;
  std::string pci{};  // "0000:3b:00.1"; empty for none
  std::string guid = "b859:9f03:00d4:1e2a";
  std::string rate = "200 Gb/sec (4X HDR)";
  std::string linkLayer = "InfiniBand";
  std::vector<bool> portsUp{true};
  std::vector<std::string> transports{"dc_mlx5", "rc_verbs", "rc_mlx5", "ud_verbs", "ud_mlx5", "gga_mlx5"};
  std::string dataDirect{};  // the PCI function, if UCX finds one
  bool opens = true;         // false for one that a container sees, but was not given
};

// A sysfs tree in a temporary folder, and a UCX that answers to match it. It starts with only lo.
class MadeUpMachine : public ucx::Probe {
 public:
  MadeUpMachine();

  void add(const Adapter& adapter);
  // The device is a path under the PCI root, or empty for a virtual interface.
  void add(const oob::Interface& interface, const std::string& device = "", const std::string& speed = "-1");
  void write(const std::string& file, const std::string& line) const;
  // Makes `link` point to a PCI function.
  void link(const std::string& link, const std::string& device) const;
  std::string pciPath(const std::string& device) const;

  std::vector<ucx::Device> choose(const Environment& environment = {}) const;
  // "mlx5_0:1,mlx5_1:1"
  std::string chosenNames(const Environment& environment = {}) const;

  std::vector<ucx::Resource> rdmaPorts(const std::string& adapter) const override;
  std::string dataDirectFunction(const std::string& adapter) const override;
  // In the order in which they were added.
  std::vector<std::string> verbsAdapters() const override;
  bool verbsCanOpen(const std::string& adapter) const override;
  gpu::Vendor gpuVendor() const override { return vendor; }
  bool isBuiltForGpu() const override { return builtWithCuda; }
  bool hasGpu() const override;
  bool exportsDmaBuf() const override;
  std::optional<ucx::GpuTrial> tryGpuMemory(const std::string&, bool) const override { return trial; }

  gpu::Vendor vendor = gpu::Vendor::Nvidia;
  std::optional<ucx::GpuTrial> trial;
  bool builtWithCuda = true;
  bool peerMemory = false;
  bool nicTakesDmaBuf = false;
  bool hasCuda = false;
  bool gpuGivesDmaBuf = false;
  mutable std::vector<std::string> opened;  // the memory domains that discovery has asked about

 private:
  void attach(const std::string& folder, const std::string& device) const;

  TemporaryFolder root_;
  std::vector<Adapter> adapters_;
  std::vector<oob::Interface> interfaces_;
};

}  // namespace nccl_ucx::test
