// How messages travel over verbs.

#include <cmath>

#include "rdma/crossings.h"
#include "rdma/pinned.h"
#include "rdma/watch.h"
#include "support/harness.h"
#include "support/soft_roce/guest.h"

namespace nccl_ucx::test {
namespace {

void expectCrossings(Rank& rank, Net& net, const std::vector<size_t>& sizes, int expected) {
  for (const double count : countCrossings(rank, net, sizes)) EXPECT_EQ(std::floor(count), expected);
}

void exchangeRandomly(Rank& rank, Net& net) {
  const Plan plan = randomPlan(testSeed(), 15, 300 * kKiB);
  Duplex(net, rank.peer(), plan.slots).exchange(plan);
}

const Variables::value_type kEachPageOnce{"NCCL_IB_PCI_RELAXED_ORDERING", "0"};

size_t countDistinct(const std::vector<int>& values) {
  return std::set(values.begin(), values.end()).size();
}

}  // namespace

TEST_CASE("by default a message crosses the network once") {
  runNets(2, {}, [](Rank& rank, Net& net) { expectCrossings(rank, net, {8, 32 * kKiB}, 1); });
}

TEST_CASE("a burst of receives is filled though the receiver never tests them") {
  runNets(2, {}, [](Rank& rank, Net& net) {
    const Plan plan = steadyPlan(7, 32 * kKiB, 7);
    Duplex link(net, rank.peer(), plan.slots);
    link.exchange(plan);
    std::deque<Request> requests;
    for (const Message& message : plan.sends)
      requests.push_back(rank.index() == 0 ? link.sender.send(message) : link.receiver.receive(message));
    if (rank.index() == 1) rank.await(0);
    for (Request& request : requests) request.wait();
    if (rank.index() == 0) rank.signal(1);
  });
}

TEST_CASE("each endpoint of a port has a path index of its own, across communicators") {
  runNets(2, {.environment = {{"NCCL_NET_UCX_FLOWS", "3"}}}, [](Rank& rank, Net& net) {
    const Plan plan = steadyPlan(1, 40 * kKiB, 1);
    Net another(rank);
    std::deque<Duplex> links;
    for (Net* each : {&net, &net, &net, &another})
      links.emplace_back(*each, rank.peer(), plan.slots).exchange(plan);
    const VerbsSettings seen = verbsSettings();
    // A control path for each communicator, and a bulk path for each connection.
    EXPECT_LE(2U + 2 * links.size(), seen.flowLabels.size());
    EXPECT_EQ(countDistinct(seen.flowLabels), seen.flowLabels.size());
    EXPECT_EQ(countDistinct(seen.destinationLids), seen.destinationLids.size());
    rank.barrier();
  });
}

TEST_CASE("NCCL_IB_QPS_PER_CONNECTION stripes a message over that many queue pairs") {
  runNets(2, {.environment = {{"NCCL_IB_QPS_PER_CONNECTION", "4"}}}, [](Rank& rank, Net& net) {
    const Plan plan = steadyPlan(1, 256 * kKiB, 1);
    net.useDevice(rank.index());
    if (rank.index() == 1) return Receiver(net.acceptFrom(0), plan.slots).expect(plan.sends.front());
    Sender sender(net.connectTo(1), plan.slots);
    const Wiretap wiretap;
    sender.send(plan.sends.front()).wait();
    EXPECT_EQ(wiretap.queuePairsWritten().size(), 4U);
    EXPECT_EQ(countDistinct(verbsSettings().flowLabels), 5U);  // with the control path
  });
}

TEST_CASE("a communicator pins at most 3 MiB") {
  runNets(2, {.environment = {kEachPageOnce}}, [](Rank& rank, Net& net) {
    const size_t pinned = pinnedAfterTraffic(rank, net);
    EXPECT(pinned > 0);
    EXPECT_LE(pinned, 3 * kMiB);
  });
}

TEST_CASE("UD, which cannot put, carries messages all the same") {
  runNets(2, {.environment = {{"NCCL_UCX_TLS", "ud"}, kEachPageOnce}}, [](Rank& rank, Net& net) {
    EXPECT_EQ(net.properties(0).ptrSupport, NCCL_PTR_HOST);
    exchangeRandomly(rank, net);
    EXPECT_LE(pinnedAfterTraffic(rank, net), 4 * kMiB);
    EXPECT(verbsSettings().flowLabels.empty());
  });
}

// RC sends again only every 4.3 s, and making the cut takes seconds under emulation.
TEST_CASE("an outage within the peer timeout is ridden out") {
  runNets(2, {}, [](Rank& rank, Net& net) {
    rank.allowWarnings();  // of a long wait
    const Plan plan = steadyPlan(2, 40 * kKiB);
    net.useDevice(rank.index());
    Duplex link(net, rank.peer(), plan.slots);
    link.exchange(plan);
    rank.barrier();
    std::optional<Netem> cut;
    if (rank.index() == 0) cut.emplace("veth0 veth1", "loss 100%");
    rank.barrier();
    Stream stream = rank.index() == 0 ? Stream(link.sender, plan) : Stream(link.receiver, plan);
    EXPECT(!pollFor(5s, [&] { return sleepFor(10ms), stream.advance(); }));
    rank.barrier();
    cut.reset();
    stream.finish();
    rank.barrier();
  });
}

// Each abort leaves unacknowledged work in a completion queue that the interface's endpoints share. Here they
// would fill it, unless every abort gives its entries back.
TEST_CASE("a worker outlives connections that are aborted with their sends stuck") {
  runNets(2, {.environment = {{"NCCL_UCX_RC_TX_CQ_LEN", "128"}}}, [](Rank& rank, Net& net) {
    const Plan plan = steadyPlan(32, 8 * kKiB, 32);
    rank.allowWarnings();
    net.useDevice(rank.index());
    const Listener keepsTheWorker = net.listen();
    for (int round = 0; round < 3; ++round) {
      Duplex link(net, rank.peer(), plan.slots);
      link.exchange(plan);
      if (rank.index() == 1) {
        Stream receives(link.receiver, plan);
        receives.advance();
        link.sender.send({}).wait();
        rank.signal(0);
        EXPECT_EQ(receives.outcome(), ncclRemoteError);
      } else {
        link.receiver.expect({});  // it comes behind the slots
        rank.await(1);
        const Netem cut("veth0", "loss 100%");
        Stream sends(link.sender, plan);
        EXPECT(!sends.advance());
        const Stopwatch watch;
        link.sender.close();
        EXPECT_LE(watch.elapsed(), scaled(2s));
      }
      rank.barrier();
    }
    Duplex(net, rank.peer(), plan.slots).exchange(plan);
    EXPECT_EQ(verbsSettings().sharedReceiveQueues, 1);
    EXPECT_OK(net.plugin().closeListen(keepsTheWorker.comm));
  });
}

TEST_CASE("both ports of a fused device carry data, and the ends may be fused differently") {
  runNets(2, {}, [](Rank& rank, Net& net) {
    fuseDevices(net, {0, 1});
    EXPECT_EQ(net.properties(net.device()).speed, 2 * net.properties(0).speed);
    const Plan plan = steadyPlan(4, 512 * kKiB, 2);
    Duplex duplex(net, rank.peer(), plan.slots);
    expectBothDevicesToCarry(rank, 2 * 4 * 512 * kKiB, [&] { duplex.exchange(plan); });

    if (rank.index() == 1) fuseDevices(net, {1, 0});
    exchangeRandomly(rank, net);
    if (rank.index() == 1) net.useDevice(1);
    exchangeRandomly(rank, net);
  });
}

}  // namespace nccl_ucx::test
