#pragma once

#include <map>
#include <memory>
#include <mutex>
#include <tuple>
#include <vector>

#include "ucx/core/region.h"

namespace nccl_ucx::ucx {

// The ports of this process, with their domains and the memory pinned there. Any thread may call.
class Ports {
 public:
  Ports(std::vector<Device> devices, const Settings& settings, const Environment& environment)
      : devices_(std::move(devices)),
        settings_(settings),
        environment_(environment),
        domains_(devices_.size()) {}

  const std::vector<Device>& devices() const { return devices_; }
  // A negative traffic class is none.
  Tuning tuningFor(int port, int trafficClass) const;
  // Whether NCCL_IB_FIFO_TC applies. UCX has one traffic class for an interface, so that takes a second one.
  bool hasControlClass(int port) const { return devices_[port].roce && settings_.ibControlClass >= 0; }
  Tuning controlTuningFor(int port, int trafficClass) const;
  // Opens it on first use.
  Domain& domain(int port);

  // Pins a range once, however many ask. Null for memory that the port does not read or write itself.
  // Throws, with the address, size and kind, for memory that it cannot take.
  std::shared_ptr<Region> pin(int port, const MemoryRange& range, uint64_t worker);

 private:
  // Only equal ranges share. A wider one could outlive part of its memory, and so name the wrong pages.
  using RegionKey = std::tuple<int, void*, size_t, bool, uint64_t>;

  const std::vector<Device> devices_;
  const Settings& settings_;
  const Environment& environment_;
  std::mutex domainsMutex_;
  std::vector<std::unique_ptr<Domain>> domains_;
  std::mutex regionsMutex_;
  std::map<RegionKey, std::weak_ptr<Region>> regions_;
};

}  // namespace nccl_ucx::ucx
