#pragma once

#include <cstddef>
#include <string>
#include <vector>

#include "base/settings.h"
#include "ucx/devices.h"
#include "ucx/handle.h"

namespace nccl_ucx::ucx {

// What UCX is told for one device, once the user's settings and ours are weighed.
struct Tuning {
  struct Entry {
    std::string key;  // without "UCX_"
    std::string value;
  };
  std::vector<Entry> entries;
  // The largest active message that is written, or can be read, in one piece. UCX does not negotiate them.
  size_t sendSegment = 0;
  size_t receiveSegment = 0;
};

// A negative traffic class is none.
Tuning tune(const Device& device, const Settings& settings, const Environment& environment, int trafficClass);
ConfigHandle makeConfig(const Tuning& tuning);

}  // namespace nccl_ucx::ucx
