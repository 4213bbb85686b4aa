// How messages travel over verbs.

#include <cmath>

#include "rdma/crossings.h"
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

}  // namespace

TEST_CASE("by default a message crosses the network once") {
  runNets(2, {}, [](Rank& rank, Net& net) { expectCrossings(rank, net, {8, 32 * kKiB}, 1); });
}

TEST_CASE("a tagged rendezvous crosses it three times") {
  runNets(2, {.environment = {{"NCCL_NET_UCX_PATH", "tagged"}}},
          [](Rank& rank, Net& net) { expectCrossings(rank, net, {32 * kKiB}, 3); });
}

TEST_CASE("with two paths to a peer the notice waits for its data, and the log says so") {
  runNets(2, {.environment = {{"NCCL_UCX_IB_NUM_PATHS", "2"}}}, [](Rank& rank, Net& net) {
    // UCX 1.13 opens no lane on the second path, so there the notice need not wait.
    const bool twoLanes = logged(NCCL_LOG_INFO, {"UCX 1.13."}).empty();
    expectCrossings(rank, net, {32 * kKiB}, twoLanes ? 3 : 1);
    exchangeRandomly(rank, net);
    EXPECT_EQ(!logged(NCCL_LOG_INFO, {"flush"}).empty(), twoLanes);
  });
}

TEST_CASE("a port that cannot put carries messages all the same") {
  runNets(2, {.environment = {{"NCCL_UCX_TLS", "ud"}}}, [](Rank& rank, Net& net) {
    EXPECT_EQ(net.properties(0).ptrSupport, NCCL_PTR_HOST);
    exchangeRandomly(rank, net);
  });
}

TEST_CASE("a put that fails at once is followed by no notice") {
  const Variables noPuts{{"NCCL_NET_UCX_GPU_MEMORY", "off"}, {"NCCL_UCX_PROTOS", "^put*"}};
  runNets(2, {.environment = noPuts}, [](Rank& rank, Net& net) {
    // UCX 1.13 takes no list of protocols, so there the put succeeds.
    const ncclResult_t expected =
        logged(NCCL_LOG_INFO, {"UCX 1.13."}).empty() ? ncclRemoteError : ncclSuccess;
    rank.allowWarnings();
    Duplex link(net, rank.peer());
    EXPECT_EQ((rank.index() == 0 ? link.sender.send({4000}) : link.receiver.receive({4000})).outcome(),
              expected);
    rank.barrier();
  });
}

TEST_CASE("both ports of a fused device carry data, and the ends may be fused differently") {
  runNets(2, {.environment = {{"NCCL_NET_UCX_PATH", GENERATE("tagged", "direct")}}},
          [](Rank& rank, Net& net) {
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
