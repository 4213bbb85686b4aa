// The ports that the plugin listens on.
#include <iterator>
#include <sstream>

#include "sites/site.h"

namespace nccl_ucx::test {
namespace {

const char* const kOneNetwork = "ip address add 10.1.0.$N/24 dev eth0";

std::vector<int> listeningPorts() {
  std::istringstream listed(runShell("ss -Htln | awk '{ sub(/.*:/, \"\", $4); print $4 }'"));
  return {std::istream_iterator<int>(listed), {}};
}

// Polls a connection that is never made, at both of its ends, until one of them fails here.
ncclResult_t handshakeFailure(Rank& rank, Net& net) {
  const Listener listener = net.listenFor(rank.peer());
  Sender sender(net.connectTo(rank.peer()));
  ncclResult_t result = ncclSuccess;
  void* comm = nullptr;
  waitUntil("accept to fail",
            [&] { return (result = net.plugin().accept(listener.comm, &comm)) != ncclSuccess; });
  rank.barrier();
  return result;
}

}  // namespace

TEST_CASE("a job passes a firewall that opens only its port range") {
  const JobOptions options{.environment = {{"NCCL_NET_UCX_PORT_RANGE", "61000-61003"},
                                           {"UCX_TCP_PORT_RANGE", "40000-40100"},
                                           {"NCCL_SOCKET_NTHREADS", "2"}}};
  runRanks(2, options, [](Rank& rank) {
    twoHosts(rank, {"eth0"}, kOneNetwork);
    dropIncomingPackets("tcp flags == syn tcp dport != 61000-61003");
    Net net(rank);
    const Plan plan = steadyPlan(2, kMiB, 2);
    Duplex link(net, rank.peer(), plan.slots);
    link.exchange(plan);
    // The control socket, the worker, and each helper thread: as docs/networks.md counts them.
    std::vector<int> ports = listeningPorts();
    std::ranges::sort(ports);
    EXPECT_EQ(ports, std::vector{61000, 61001, 61002, 61003});
    rank.barrier();
  });
}

TEST_CASE("ranks that start together share a range that has just enough ports") {
  constexpr int kRanks = 4;
  runRanks(1, {}, [](Rank& outer) {
    isolate(outer);
    const JobResult job =
        runJob(kRanks, {.environment = {{"NCCL_NET_UCX_PORT_RANGE", "61000:61007"}}}, [](Rank& rank) {
          Net net(rank);
          rank.barrier();
          Duplex link(net, rank.index() ^ 1);
          link.exchange(steadyPlan(2, 100));
          rank.barrier();
        });
    EXPECT_EQ(job.failure, std::string());
  });
}

TEST_CASE("a range that is used up is an error that names it") {
  const std::string setting =
      GENERATE("NCCL_NET_UCX_PORT_RANGE", "UCX_TCP_PORT_RANGE", "NCCL_UCX_TCP_PORT_RANGE");
  CAPTURE(setting);
  checkDocumented(runRanks(1, {.environment = {{setting, "61000-61001"}}, .deadline = 20s}, [&](Rank& rank) {
    isolate(rank);
    // Each communicator takes a port.
    std::deque<Net> nets;
    ncclResult_t result = ncclSuccess;
    while (result == ncclSuccess && nets.size() < 3) {
      Net& net = nets.emplace_back(rank);
      Listener listener;
      result = net.plugin().listen(net.context(), 0, listener.handle.data(), &listener.comm);
    }
    EXPECT_EQ(result, ncclSystemError);
    rank.expectWarning({setting + "=61000-61001", "used up"});
  }));
}

TEST_CASE("a port that a firewall blocks is named") {
  const bool blocksHandshake = GENERATE(true, false);
  CAPTURE(blocksHandshake);
  const JobOptions options{
      .environment = {{"NCCL_NET_UCX_PEER_TIMEOUT", "2"}, {"UCX_TCP_PORT_RANGE", "61000"}}};
  checkDocumented(runRanks(2, options, [&](Rank& rank) {
    twoHosts(rank, {"eth0"}, kOneNetwork);
    dropIncomingPackets(blocksHandshake ? "tcp flags == syn" : "tcp dport 61000");
    rank.allowWarnings();
    Net net(rank);
    const std::string peer = "10.1.0." + show(rank.peer() + 1) + ":";
    if (blocksHandshake) {
      net.listenFor(rank.peer());
      rank.tell(rank.peer(), std::ranges::min(listeningPorts()));
      EXPECT_EQ(net.connectFailure(rank.hear<Handle>(rank.peer())), ncclRemoteError);
      rank.expectWarning({peer + show(rank.hear<int>(rank.peer()))});
      rank.barrier();
    } else {
      EXPECT_EQ(handshakeFailure(rank, net), ncclRemoteError);
      rank.expectWarning({peer + "61000", "firewall"});
    }
  }));
}

TEST_CASE("connect outlasts the kernel's own patience") {
  runRanks(2, {}, [](Rank& rank) {
    twoHosts(rank, {"eth0"}, kOneNetwork);
    runShell(
        "cd /proc/sys/net/ipv4; echo 1 >tcp_syn_retries; [ ! -e tcp_syn_linear_timeouts ] || echo 0 "
        ">tcp_syn_linear_timeouts");
    if (rank.index() == 1) dropIncomingPackets("tcp flags == syn");
    Net net(rank);
    if (rank.index() == 1) {
      Listener listener = net.listenFor(0);
      rank.await(0);
      admitIncomingPackets();
      return Receiver(net.accept(listener)).expect({100});
    }
    const auto handle = rank.hear<Handle>(1);
    Handle inUse = handle;
    void* comm = nullptr;
    const auto connects = [&] { return sleepFor(1ms), (comm = net.tryConnect(inUse)) != nullptr; };
    EXPECT(!pollFor(3500ms, connects));  // the kernel gives up after 3 s
    rank.signal(1);
    waitUntil("connect", connects);
    Sender(net.adopt(comm, handle)).send({100}).wait();
  });
}

// Socket hangs here. The job is never idle, but its socket for large messages is.
TEST_CASE("a firewall that forgets idle sockets kills no job, and is not taken for a wrong MTU") {
  const bool isKeptAlive = GENERATE(true, false);
  CAPTURE(isKeptAlive);
  runRanks(2, {.environment = {{"NCCL_NET_UCX_PEER_TIMEOUT", isKeptAlive ? "5" : "auto"}}}, [&](Rank& rank) {
    twoHosts(rank, {"eth0"}, kOneNetwork);
    dropIncomingPackets("ct state invalid");
    runShell(
        "cd /proc/sys/net/netfilter; echo 2 >nf_conntrack_tcp_timeout_established; echo 0 "
        ">nf_conntrack_tcp_loose");
    Net net(rank);
    const Plan large = steadyPlan(1, kMiB, 1);
    Duplex link(net, rank.peer(), large.slots);
    link.exchange(large);
    for (int step = 0; step < 30; ++step, sleepFor(100ms)) link.exchange(steadyPlan(1, 100, 1));
    link.exchange(large);
    if (isKeptAlive) EXPECT(logged(NCCL_LOG_INFO, {"reconnecting"}).empty());
    rank.barrier();
  });
}

TEST_CASE("the rail that a firewall blocks is named, and not its healthy neighbour") {
  checkDocumented(runRanks(2, {.environment = {{"NCCL_NET_UCX_PEER_TIMEOUT", "2"}}}, [](Rank& rank) {
    twoHosts(rank, {"eth0", "eth1"}, "for i in 0 1; do ip address add 10.1.$i.$N/24 dev eth$i; done");
    dropIncomingPackets("iifname eth1");
    rank.allowWarnings();
    Net net(rank);
    fuseAllDevices(net);
    Duplex link(net, rank.peer(), {1, kMiB});
    link.sender.send({kMiB});
    EXPECT_EQ(link.receiver.receive({kMiB}).outcome(), ncclRemoteError);
    rank.expectWarning({"10.1.1." + show(rank.peer() + 1), "nothing has passed from eth1 to its eth1"});
    rank.barrier();
  }));
}

}  // namespace nccl_ucx::test
