// What the plugin's settings come to, below UCX.
#pragma once

#include <set>
#include <string>

namespace nccl_ucx::test {

// The last values that this process gave to libibverbs for an RC queue pair, and for a registration.
struct VerbsSettings {
  int serviceLevel = -1;
  int timeout = -1;
  int retries = -1;
  bool relaxedOrdering = false;
};
const VerbsSettings& verbsSettings();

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

 private:
  int socket_;
};

}  // namespace nccl_ucx::test
