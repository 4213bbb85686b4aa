#pragma once

#include <deque>
#include <mutex>
#include <span>
#include <string>
#include <vector>

#include "nccl/net.h"
#include "ucx/config/device.h"

namespace nccl_ucx::net {

// The devices as NCCL numbers them: the ports, then those it has fused. Any thread may call.
class DeviceTable {
 public:
  struct Entry {
    std::string name;
    std::vector<int> ports;

    bool operator==(const Entry&) const = default;
  };
  using Entries = std::deque<Entry>;

  // NCCL may remember fused devices past the last `finalize`, or count anew and take them for ports. So those
  // of an `earlier` table come back only when one of them is asked for.
  DeviceTable(std::vector<ucx::Device> ports, const Settings& settings, const Entries& earlier);
  Entries entries() const;

  int count() const;
  int portCount() const { return static_cast<int>(ports_.size()); }
  bool hasFused() const { return count() > portCount(); }
  const ucx::Device& port(int index) const { return ports_[index]; }
  // "[0]eth0 [1]eth1"
  std::string summary() const;

  // These throw for a device that does not exist.
  const std::vector<int>& portsOf(int device) const { return entry(device).ports; }
  ncclNetProperties_v12_t properties(int device) const;
  // False, after logging why, if the user has turned fusion off or the ports are on different kinds of
  // network.
  bool mayFuse(std::span<const int> devices) const;
  // Asking again for the same ports gives the same device.
  int fuse(std::span<const int> devices);

 private:
  const Entry& entry(int device) const;
  // Each once, in the order of a device that is fused from these.
  std::vector<int> portsOfAll(std::span<const int> devices) const;
  int planeOf(const std::vector<int>& ports) const;

  const std::vector<ucx::Device> ports_;
  const bool fuses_;
  const bool sortsByPlane_;
  mutable std::mutex mutex_;
  mutable Entries entries_;  // never moved, so that `entry` can hand out references
  Entries inherited_;
};

}  // namespace nccl_ucx::net
