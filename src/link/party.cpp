#include "link/party.h"

#include <sys/utsname.h>
#include <unistd.h>

#include "base/random.h"
#include "base/text.h"

namespace nccl_ucx::link {
namespace {

std::string differs(const char* what, const Party& a, const std::string& valueA, const Party& b,
                    const std::string& valueB, const char* cure) {
  return formatted("%s is %s on %s but %s on %s; %s", what, valueA.c_str(), a.name().c_str(), valueB.c_str(),
                   b.name().c_str(), cure);
}

std::string kindOf(const Party& party) {
  return (party.rdma ? "RDMA port " : "TCP interface ") + party.device;
}

std::string segmentsOf(const Party& party) {
  return formatted("%u bytes out and %u in", party.sendSegment, party.receiveSegment);
}

}  // namespace

std::string Party::name() const {
  return formatted("%.64s (%.64s, process %u)", host.c_str(), ip.c_str(), pid);
}

Party thisProcess() {
  static const uint64_t lineage = randomNumber();
  utsname system{};
  uname(&system);
  Party party;
  party.pid = getpid();
  party.process = lineage + party.pid;  // a forked child is another process
  party.host = system.nodename;
  return party;
}

std::optional<std::string> disagreement(const Party& a, const Party& b) {
  if (a.rdma != b.rdma) {
    return differs("the device", a, kindOf(a), b, kindOf(b),
                   "compare NCCL_IB_DISABLE, NCCL_IB_HCA and UCX_TLS on both hosts");
  }
  if (a.staged != b.staged) {
    const auto mode = [](const Party& party) { return party.staged ? "staged" : "auto or off"; };
    return differs("NCCL_NET_UCX_GPU_MEMORY", a, mode(a), b, mode(b), "set it alike on every rank");
  }
  if (a.direct != b.direct) {
    const auto path = [](const Party& party) { return party.direct ? "direct" : "tagged"; };
    return differs("NCCL_NET_UCX_PATH", a, path(a), b, path(b), "set it alike on every rank");
  }
  if (a.sendSegment > b.receiveSegment || b.sendSegment > a.receiveSegment) {
    return differs("the room in a TCP segment", a, segmentsOf(a), b, segmentsOf(b),
                   "set UCX_TCP_TX_SEG_SIZE and UCX_TCP_RX_SEG_SIZE alike on every rank");
  }
  return std::nullopt;
}

}  // namespace nccl_ucx::link
