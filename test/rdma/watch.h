// What the plugin's settings come to, below UCX.
#pragma once

#include <cstdint>
#include <set>
#include <string>
#include <vector>

namespace nccl_ucx::test {

// What this process has asked of libibverbs. A single value is the last for an RC queue pair.
struct VerbsSettings {
  // For each RC queue pair that was connected. On RoCE a NIC takes its UDP source port from one or the other.
  std::vector<int> destinationLids;
  std::vector<int> flowLabels;
  std::vector<int> trafficClasses;
  int sharedReceiveQueues = 0;  // ever created; an RC interface has one
  int serviceLevel = -1;
  int timeout = -1;
  int retries = -1;
  bool relaxedOrdering = false;
};
VerbsSettings verbsSettings();
// In the order that libibverbs lists them.
std::vector<std::string> verbsDevices();

// Sees the RoCE packets on every interface of the guest, from its construction on.
class Wiretap {
 public:
  struct Packet {
    std::string source;
    int trafficClass;
    int partitionKey;
    auto operator<=>(const Packet&) const = default;
  };

  Wiretap();
  ~Wiretap();
  Wiretap(const Wiretap&) = delete;
  Wiretap& operator=(const Wiretap&) = delete;

  // The different headers of those that have carried data in an RDMA write since the last call.
  std::set<Packet> writes() const;
  std::set<uint32_t> queuePairsWritten() const;

 private:
  int socket_;
};

}  // namespace nccl_ucx::test
