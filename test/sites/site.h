// Hosts, cables and addresses as real sites have them. Ranks 0 and 1 run the job, and any other is a router
// or an outsider.
//
// The cases tagged [control] are run on NCCL's own Socket too, which shows that they ask no more than it
// gives.
#pragma once

#include "faults/troubleshooting.h"

namespace nccl_ucx::test {

struct Plug {
  int rank;
  std::string interface;
};

// Every rank calls these three alike, in this order.
inline void becomeHost(Rank& rank) {
  isolate(rank);
  setVariables({{"NCCL_SOCKET_IFNAME", ""}, {"NCCL_IB_DISABLE", "1"}, {"N", show(rank.index() + 1)}});
  rank.barrier();
}

// Neither end gets an address by itself.
inline void cable(Rank& rank, const Plug& a, const Plug& b) {
  rank.barrier();
  if (rank.index() == a.rank) {
    runShell("ip link add " + a.interface + " type veth peer name " + b.interface + " netns " +
             show(rank.pid(b.rank)));
  }
  rank.barrier();
  for (const Plug& end : {a, b}) {
    if (rank.index() == end.rank) runShell("ip link set " + end.interface + " addrgenmode none up");
  }
}

// Runs a script in which $N is the number of the host, from 1.
inline void configure(Rank& rank, const std::string& script) {
  runShell(script);
  rank.barrier();
  // The kernel updates a link's state once a second, or when asked for that link.
  waitUntil("the links to come up", [] {
    return runShell("for link in $(ls /sys/class/net); do ip -o link show dev $link type veth; done")
               .find("NO-CARRIER") == std::string::npos;
  });
  rank.barrier();
}

// Two hosts, with a cable between each of these interfaces and its namesake.
inline void twoHosts(Rank& rank, const std::vector<std::string>& interfaces, const std::string& script) {
  becomeHost(rank);
  for (const std::string& name : interfaces) cable(rank, {0, name}, {1, name});
  configure(rank, script);
}

// An interface that is up and leads nowhere, for a script.
inline std::string deadEnd(const std::string& name, const std::string& address) {
  return "ip link add " + name + " type veth peer name _" + name + "; ip link set _" + name +
         " addrgenmode none up; ip link set " + name + " addrgenmode none up; ip address add " + address +
         " dev " + name + "\n";
}

// False for Socket. Call it after init.
inline bool isThisPlugin() {
  return !logged(NCCL_LOG_INFO, {"NET/UCX: "}).empty();
}

inline std::vector<std::string> deviceNames(const Net& net) {
  std::vector<std::string> names;
  for (int device = 0; device < net.deviceCount(); ++device) names.emplace_back(net.properties(device).name);
  return names;
}

// As NCCL does with interfaces that are near each other. Socket cannot, and keeps to the first.
inline void fuseAllDevices(Net& net) {
  std::vector<int> members;
  for (int device = 0; device < net.deviceCount(); ++device) members.push_back(device);
  int fused = 0;
  if (isThisPlugin() && members.size() > 1) EXPECT_OK(net.plugin().makeVDevice(&fused, members));
  net.useDevice(fused);
}

// Small and large messages, both ways. Returns what `ss` then shows of the rank's sockets.
inline std::string exchangeWithPeer(Rank& rank, Net& net, Where where = {}) {
  const Plan large = steadyPlan(2, 300 * kKiB, 2);
  Duplex link(net, rank.peer(), large.slots);
  link.exchange(steadyPlan(2, 100, 2), where);
  link.exchange(large, where);
  std::string sockets = runShell("ss -Htn state established");
  rank.signal(rank.peer());
  rank.await(rank.peer());
  return sockets;
}

}  // namespace nccl_ucx::test
