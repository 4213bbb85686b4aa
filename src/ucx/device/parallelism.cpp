#include "ucx/device/parallelism.h"

#include <algorithm>
#include <fstream>

#include "oob/frames.h"

namespace nccl_ucx::ucx {

oob::Width widthFor(const Device& device, const Settings& settings, const std::string& sysfs) {
  constexpr int kMostSockets = 64;
  if (device.rdma) {
    // UD's endpoints share one queue pair.
    if (settings.ibQueuePairs <= 1 || !device.canPut) return {};
    return {0, static_cast<uint8_t>(std::min<unsigned>(settings.ibQueuePairs, oob::kMaxParallelPaths))};
  }
  // These two clouds cap the rate of each flow.
  std::string vendor;
  std::ifstream(sysfs + "/class/net/" + device.name + "/device/vendor") >> vendor;
  const bool isAws = vendor == "0x1d0f";
  const bool isGcp = vendor == "0x1ae0";
  const int threads = std::min(kMaxHelperThreads, settings.socketThreads >= 0 ? settings.socketThreads
                                                  : isAws                     ? 2
                                                  : isGcp                     ? 4
                                                                              : 0);
  const int sockets = settings.socketsPerThread >= 0 ? settings.socketsPerThread : isAws ? 8 : 1;
  if (threads == 0 || sockets == 0) return {};
  return {static_cast<uint8_t>(threads), static_cast<uint8_t>(std::min(sockets, kMostSockets / threads))};
}

}  // namespace nccl_ucx::ucx
