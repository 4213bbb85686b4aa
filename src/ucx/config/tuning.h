#pragma once

#include <cstddef>
#include <map>
#include <string>
#include <vector>

#include "base/settings.h"
#include "ucx/config/device.h"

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
  // On TCP, the largest packet that can be read. UCX neither negotiates nor reports it.
  size_t receiveSegment = 0;
  // The user lets the NIC place received data out of order (DDP), if it can.
  bool allowsDdp = false;
};

// For UCX 1.MINOR. A negative traffic class is none.
Tuning tune(unsigned minorVersion, const Device& device, const Settings& settings,
            const Environment& environment, int trafficClass);

}  // namespace nccl_ucx::ucx
