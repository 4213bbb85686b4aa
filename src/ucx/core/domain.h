#pragma once

#include <atomic>

#include "ucx/config/uct_config.h"

namespace nccl_ucx::ucx {

// UCT's memory domain for one port, which every communicator shares. Any thread may call.
class Domain {
 public:
  Domain(Device device, const Tuning& tuning);

  uct_md_h get() const { return handle_.get(); }
  uct_component_h component() const { return component_; }
  const Device& device() const { return device_; }

  // On RoCE the index decides the UDP source port, and so the route that ECMP picks and the port of a bond.
  // Endpoints that send bulk count up and the others down, so that those which matter are spread evenly.
  unsigned nextPathIndex(bool sendsBulk) {
    return (sendsBulk ? bulkPaths_++ : ~otherPaths_++) % kPathIndexes;
  }

 private:
  static constexpr unsigned kPathIndexes = 256;

  const Device device_;
  uct_component_h component_;
  DomainHandle handle_;
  std::atomic<unsigned> bulkPaths_ = 0;
  std::atomic<unsigned> otherPaths_ = 0;
};

}  // namespace nccl_ucx::ucx
