#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "base/settings.h"
#include "ucx/device/devices.h"
#include "ucx/device/probe.h"

namespace nccl_ucx::ucx {

// Decides how each device reaches GPU memory.
class GpuAccessChoice {
 public:
  GpuAccessChoice(const Probe& ucx, const Settings& settings, const Environment& environment)
      : ucx_(ucx), settings_(settings), environment_(environment) {}

  // Throws if the user asked for staging and it cannot be done.
  void decide(Device& device, const Resource& resource);
  // Logs one line for all the devices that fared alike.
  void report() const;
  // "mlx5_0:1,mlx5_1:1 (WHY)" for the devices without GPUDirect. Empty if all have it.
  std::string withoutGpuDirect() const;

 private:
  struct Verdict {
    GpuAccess access;
    std::string why;
    bool takesDmaBuf = false;

    bool isDirect() const { return access == GpuAccess::PeerMemory || access == GpuAccess::DmaBuf; }
    auto operator<=>(const Verdict&) const = default;
  };

  Verdict judge(const Device& device, const Resource& resource);
  Verdict judgeGpuDirect(const Device& device, const Resource& resource);
  void checkStaging() const;
  void warnOfRelaxedOrdering() const;
  bool isAmd() const { return ucx_.gpuVendor() == gpu::Vendor::Amd; }

  const Probe& ucx_;
  const Settings& settings_;
  const Environment& environment_;
  std::optional<bool> exportsDmaBuf_;
  std::map<Verdict, std::vector<std::string>> devices_;
};

}  // namespace nccl_ucx::ucx
