// Which interfaces and addresses the plugin takes.
#include <sys/mount.h>

#include "sites/site.h"

namespace nccl_ucx::test {

TEST_CASE("hosts on one cable work with link-local addresses alone", "[control]") {
  const std::string address = GENERATE("169.254.35.$N/16 scope link", "fe80::$N/64 nodad");
  const std::string named = GENERATE("", "eth0");
  CAPTURE(address, named);
  runRanks(2, {}, [&](Rank& rank) {
    twoHosts(rank, {"eth0"}, "ip address add " + address + " dev eth0");
    setVariables({{"NCCL_SOCKET_IFNAME", named}});
    Net net(rank);
    EXPECT_EQ(deviceNames(net), std::vector<std::string>{"eth0"});
    exchangeWithPeer(rank, net);
  });
}

TEST_CASE("link-local IPv6 works on each of two cables, and across them", "[control]") {
  runRanks(2, {}, [](Rank& rank) {
    twoHosts(rank, {"eth0", "eth1"}, "for i in 0 1; do ip address add fe80::$i:$N/64 dev eth$i nodad; done");
    Net net(rank);
    for (const int device : {1, rank.index()}) {
      net.useDevice(device);
      exchangeWithPeer(rank, net);
    }
    fuseAllDevices(net);
    exchangeWithPeer(rank, net);
  });
}

// Socket fails here: it takes the peer's number for the interface.
TEST_CASE("link-local IPv6 works between hosts that number their interfaces differently") {
  runRanks(2, {.environment = {{"NCCL_SOCKET_NTHREADS", "1"}}}, [](Rank& rank) {
    becomeHost(rank);
    if (rank.index() == 1) runShell("ip link add unused0 type veth peer name unused1");
    cable(rank, {0, "eth0"}, {1, "eth0"});
    configure(rank, "ip address add fe80::$N/64 dev eth0 nodad");
    Net net(rank);
    exchangeWithPeer(rank, net);
  });
}

TEST_CASE("the network that the hosts share may be a second address, or an alias", "[control]") {
  const std::string label = GENERATE("eth0", "eth0:1");
  CAPTURE(label);
  runRanks(2, {.environment = {{"NCCL_COMM_ID", "10.2.0.1:23456"}}}, [&](Rank& rank) {
    twoHosts(rank, {"eth0"},
             "ip address add 10.1$N.0.1/24 dev eth0; ip address add 10.2.0.$N/24 dev eth0 label " + label);
    Net net(rank);
    EXPECT_EQ(net.deviceCount(), 1);
    EXPECT(containsAll(exchangeWithPeer(rank, net), {"10.2.0."}));
  });
}

TEST_CASE("a host with 130 interfaces offers no more than NCCL's topology holds", "[control]") {
  runRanks(1, {}, [](Rank& rank) {
    becomeHost(rank);
    runShell(R"(for i in $(seq 65); do
        echo "link add n$i type veth peer name m$i"
        for end in n:1 m:2; do
          echo "address add 10.${end#*:}.$i.1/24 dev ${end%:*}$i"
          echo "link set ${end%:*}$i addrgenmode none up"
        done
        echo "link show n$i"; echo "link show m$i"
      done | ip -batch -)");
    Net net(rank);
    EXPECT_EQ(net.deviceCount(), 16);
    if (isThisPlugin()) EXPECT_EQ(logged(NCCL_LOG_INFO, {"dropped", "16 interfaces at most"}).size(), 114U);
  });
}

TEST_CASE("a sandbox without /sys works", "[control]") {
  runRanks(2, {}, [](Rank& rank) {
    twoHosts(rank, {"eth0"}, "ip address add 10.1.0.$N/24 dev eth0");
    EXPECT(mount("tmpfs", "/sys", "tmpfs", 0, nullptr) == 0);
    Net net(rank);
    exchangeWithPeer(rank, net);
  });
}

TEST_CASE("lists meant for MPI do not stop a job over TCP, and the warning has the cure", "[control]") {
  using Pair = Variables::value_type;
  const Pair list = GENERATE(Pair("UCX_TLS", "ud,self,sm"), Pair("UCX_NET_DEVICES", "ibp0:1,ibp1:1"),
                             Pair("UCX_NET_DEVICES", "^eth0"));
  CAPTURE(list.first, list.second);
  const JobResult result = runRanks(2, {.environment = {list}}, [&](Rank& rank) {
    twoHosts(rank, {"eth0"}, "ip address add 10.1.0.$N/24 dev eth0");
    Net net(rank);
    if (isThisPlugin())
      rank.expectWarning({"eth0", list.first + "=" + list.second, "NCCL_" + list.first + "=all"});
    exchangeWithPeer(rank, net);
  });
  if (!result.warnings.empty()) checkDocumented(result);
}

TEST_CASE("a host that is left with loopback says why, and its peer is not blamed") {
  const bool isRuledOut = GENERATE(true, false);
  CAPTURE(isRuledOut);
  checkDocumented(runRanks(2, {}, [&](Rank& rank) {
    twoHosts(rank, {"eth0"}, "ip address add 10.1.0.$N/24 dev eth0");
    if (isRuledOut) setVariables({{"NCCL_UCX_NET_DEVICES", "lo"}});
    if (!isRuledOut) runShell("ip link set eth0 down");
    Net net(rank);
    if (isRuledOut) rank.expectWarning({"loopback", "eth0", "NCCL_UCX_NET_DEVICES=lo"});
    net.listenFor(rank.peer());
    EXPECT_EQ(net.connectFailure(rank.hear<Handle>(rank.peer())), ncclInvalidUsage);
    rank.expectWarning({"another host", "loopback", "NCCL_SOCKET_IFNAME"});
    rank.barrier();
  }));
}

// Socket cannot do this.
TEST_CASE("a new communicator uses a NIC's new address, or its standby while it has none") {
  const bool hasAddress = GENERATE(true, false);
  CAPTURE(hasAddress);
  runRanks(2, {.environment = {{"NCCL_NET_UCX_FAILOVER", hasAddress ? "off" : "on"}}}, [&](Rank& rank) {
    twoHosts(rank, {"eth0", "eth1"}, "for i in 0 1; do ip address add 10.1.$i.$N/24 dev eth$i; done");
    Net first(rank);
    exchangeWithPeer(rank, first);
    if (rank.index() == 1) runShell("ip address flush dev eth0");
    if (rank.index() == 1 && hasAddress) runShell("ip address add 10.1.0.9/24 dev eth0");
    rank.barrier();
    Net second(rank);
    EXPECT(containsAll(exchangeWithPeer(rank, second), {hasAddress ? "10.1.0.9:" : "10.1.1.2:"}));
  });
}

}  // namespace nccl_ucx::test
