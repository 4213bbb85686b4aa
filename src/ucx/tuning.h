#pragma once

#include <cstddef>
#include <map>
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
    std::string variable{};  // the user's, if this only passes it on
  };
  std::vector<Entry> entries;                  // a later one wins
  std::map<std::string, std::string> ignored;  // the user's variables that have no effect, and why
  // The largest active message that is written, or can be read, in one piece. UCX does not negotiate them.
  size_t sendSegment = 0;
  size_t receiveSegment = 0;
};

// A negative traffic class is none.
Tuning tune(const Device& device, const Settings& settings, const Environment& environment, int trafficClass);
Tuning tuneFor(unsigned minorVersion, const Device& device, const Settings& settings,
               const Environment& environment, int trafficClass);
// Throws if UCX refuses a value.
ConfigHandle makeConfig(const Tuning& tuning);

// For init: throws on a value that UCX will refuse, and logs each variable without effect once.
void reviewTuning(const std::vector<Device>& devices, const Settings& settings,
                  const Environment& environment);

}  // namespace nccl_ucx::ucx
