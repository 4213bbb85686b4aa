// Hosts whose interfaces do not pair up one to one.
#include <thread>

#include "sites/site.h"

namespace nccl_ucx::test {
namespace {

// Ranks 0 and 1 each have eth0 and eth1, on four subnets that rank 2 routes between.
void runRoutedHosts(const std::string& routes, const NetBody& body) {
  runRanks(3, {}, [&](Rank& rank) {
    becomeHost(rank);
    for (const int host : {0, 1}) {
      for (const int nic : {0, 1})
        cable(rank, {host, "eth" + show(nic)}, {2, "to" + show(host + 1) + show(nic)});
    }
    const std::string router = R"(echo 1 >/proc/sys/net/ipv4/ip_forward
      for host in 1 2; do for i in 0 1; do ip address add 10.$host.$i.1/24 dev to$host$i; done; done)";
    const std::string host = "for i in 0 1; do ip address add 10.$N.$i.2/24 dev eth$i; done\n" + routes;
    configure(rank, "for each in /proc/sys/net/ipv4/conf/*/rp_filter; do echo 0 >$each; done\n" +
                        (rank.index() == 2 ? router : host));
    if (rank.index() == 2) {
      for (const int other : {0, 1}) rank.awaitEnd(other);
      return;
    }
    Net net(rank);
    body(rank, net);
  });
}

// A Compose network has the same address on every host.
void twoHostsWithBridges(Rank& rank, bool bridgeIsFirst) {
  becomeHost(rank);
  const std::string bridge = deadEnd("br-app", "172.18.0.1/16");
  if (bridgeIsFirst) runShell(bridge);
  cable(rank, {0, "eth0"}, {1, "eth0"});
  configure(rank, (bridgeIsFirst ? "" : bridge) + "ip address add 10.1.0.$N/24 dev eth0");
}

}  // namespace

TEST_CASE("any two NICs of routed hosts connect, wherever the routes lead", "[control]") {
  const std::string routes =
      GENERATE("ip route add default via 10.$N.0.1",
               "ip route add default nexthop via 10.$N.0.1 nexthop via 10.$N.1.1",
               "for i in 0 1; do ip route add 10.$((3 - N)).$i.0/24 via 10.$N.$i.1; done",
               "for i in 0 1; do ip rule add from 10.$N.$i.2 lookup 10$i; "
               "ip route add default via 10.$N.$i.1 table 10$i; done; ip route add default via 10.$N.0.1");
  CAPTURE(routes);
  runRoutedHosts(routes, [](Rank& rank, Net& net) {
    for (const int device : {1, rank.index()}) {
      net.useDevice(device);
      exchangeWithPeer(rank, net);
    }
    fuseAllDevices(net);
    exchangeWithPeer(rank, net);
  });
}

TEST_CASE("routed rails each carry their share") {
  runRoutedHosts(
      "for i in 0 1; do ip route add 10.$((3 - N)).$i.0/24 via 10.$N.$i.1; done", [](Rank& rank, Net& net) {
        fuseAllDevices(net);
        exchangeWithPeer(rank, net);
        for (const char* nic : {"eth0", "eth1"}) {
          const std::string counter = std::string("/sys/class/net/") + nic + "/statistics/rx_bytes";
          EXPECT_LE(100 * kKiB, std::stoul(readFile(counter)));
        }
      });
}

// Of two UCT endpoints the one with the lower address calls, so the private network is tried on either side.
TEST_CASE("hosts work on the one network that they share, whatever else they have", "[control]") {
  const std::string privateNetwork = GENERATE("10.0.", "10.9.");
  const bool bothHaveOne = GENERATE(false, true);
  const bool hasDefaultRoute = GENERATE(false, true);
  CAPTURE(privateNetwork, bothHaveOne, hasDefaultRoute);
  runRanks(2, {}, [&](Rank& rank) {
    std::string script = "ip address add 10.1.0.$N/24 dev eth0\n";
    if (rank.index() == 0 || bothHaveOne) script += deadEnd("eth1", privateNetwork + "$N.1/24");
    if (hasDefaultRoute) script += "ip route add default via 10.1.0.254";
    twoHosts(rank, {"eth0"}, script);
    Net net(rank);
    if (rank.index() == 0) {
      net.useDevice(1);
      Sender(net.connectTo(1)).send({100}).wait();
    } else {
      Receiver(net.acceptFrom(0)).expect({100});
    }
    fuseAllDevices(net);
    exchangeWithPeer(rank, net);
  });
}

TEST_CASE("a bridge that has one address on every host is left out of a fused device") {
  const bool bridgeIsFirst = GENERATE(false, true);
  CAPTURE(bridgeIsFirst);
  runRanks(2, {}, [&](Rank& rank) {
    twoHostsWithBridges(rank, bridgeIsFirst);
    Net net(rank);
    fuseAllDevices(net);
    exchangeWithPeer(rank, net);
    EXPECT(!logged(NCCL_LOG_INFO, {"not using br-app to reach", "172.18.0.1"}).empty());
  });
}

TEST_CASE("under failover, a call that is held up is not repeated to such a bridge") {
  runRanks(2, {.environment = {{"NCCL_NET_UCX_FAILOVER", "on"}}}, [](Rank& rank) {
    twoHostsWithBridges(rank, false);
    Net net(rank);
    std::jthread lifter;
    if (rank.index() == 1) {
      dropIncomingPackets();
      lifter = std::jthread([] { sleepFor(1200ms), admitIncomingPackets(); });
    }
    rank.barrier();
    exchangeWithPeer(rank, net);
  });
}

TEST_CASE("a call that leads back to this host's own bridge is named as that") {
  checkDocumented(runRanks(2, {}, [](Rank& rank) {
    twoHostsWithBridges(rank, true);
    Net net(rank);
    net.listenFor(rank.peer());
    EXPECT_EQ(net.connectFailure(rank.hear<Handle>(rank.peer())), ncclInvalidUsage);
    rank.expectWarning({"172.18.0.1", "br-app", "has the same address", "NCCL_SOCKET_IFNAME"});
    rank.barrier();
  }));
}

}  // namespace nccl_ucx::test
