// Links that fail in the middle of a message. Rank 0 has mlx5_0 and mlx5_2, and rank 1 the other two.
#include "mlx5/card.h"

namespace nccl_ucx::test {
namespace {

const Variables kFailover{{"NCCL_NET_UCX_FAILOVER", "on"}};

void takeTwoPorts(Rank& rank) {
  setVariables({{"NCCL_IB_HCA", rank.index() == 0 ? "mlx5_0,mlx5_2" : "mlx5_1,mlx5_3"}});
}

}  // namespace

TEST_CASE("traffic leaves a port that fails, and comes back after the repair") {
  const bool fused = GENERATE(true, false);
  const Kind kind = fused ? Kind::Host : Kind::Device;
  CAPTURE(fused);
  checkDocumented(runOnCard(2, kFailover, [&](Rank& rank) {
    constexpr size_t kSize = kMiB;
    takeTwoPorts(rank);
    startGpu();
    Net net(rank);
    net.useDevice(0);
    if (fused) fuseDevices(net, {0, 1});
    Memory memory(kind, 2 * kMiB);
    End end(rank, net);
    const Piece piece{&memory, end.enrol(memory), 1, kSize};
    transfer(end, piece, Cuda::Forbidden);
    rank.barrier();

    if (end.sends()) setLink(0, Link::Cut);
    rank.barrier();
    const Stopwatch watch;
    transfer(end, piece, Cuda::Forbidden);
    EXPECT_LE(watch.elapsed(), scaled(3s));
    for (const size_t size : someSizes())
      transfer(end, {&memory, piece.registration, 1, size}, Cuda::Forbidden);
    waitUntil("the warning", [] { return !logged(NCCL_LOG_WARN).empty(); });
    rank.expectWarning({rank.index() == 0 ? "mlx5_2:1" : "mlx5_3:1"});
    rank.barrier();

    if (end.sends()) setLink(0, Link::Up);
    waitUntil("the first port to carry data again", [&] {
      const int64_t before = packetsSentBy(0);
      transfer(end, piece, Cuda::Forbidden);
      if (!end.sends()) return rank.hear<bool>(0);
      const bool carried = packetsSentBy(0) - before > int64_t{kSize} / 4096 / 4;
      sleepFor(50ms);
      rank.tell(1, carried);
      return carried;
    });
  }));
}

// A packet that is cut off keeps its receive buffer, and a ring of those would then stop after one more turn.
TEST_CASE("a port that failed in mid-packet takes thousands more, with no other port to move to") {
  runOnCard(2, kFailover, [](Rank& rank) {
    rank.allowWarnings();
    setVariables({{"NCCL_IB_HCA", "mlx5_" + show(rank.index())}});
    Net net(rank);
    const Plan plan = steadyPlan(5000, 4 * kKiB, kMaxReceives);
    Duplex link(net, rank.peer(), plan.slots);
    std::deque<Stream> streams{{link.sender, plan}, {link.receiver, plan}};
    const auto advance = [&] {
      for (Stream& stream : streams) stream.advance();
      return false;
    };
    if (rank.index() == 0) {
      waitUntil("some traffic", [&] { return advance() || streams[0].completed() > 100; });
      setLink(0, Link::Cut);
      waitUntil("a warning", [&] { return advance() || !logged(NCCL_LOG_WARN).empty(); });
      setLink(0, Link::Up);
    }
    finishAll(streams);
    rank.barrier();
  });
}

TEST_CASE("without failover, both ends report a link that stays down") {
  const std::string transport = GENERATE("rc", "dc");
  CAPTURE(transport);
  // RC gives up after a second. Under a site's policy for DC, UCX would then end the process.
  const Variables environment{{"NCCL_UCX_TLS", transport},
                              {"NCCL_IB_TIMEOUT", "15"},
                              {"NCCL_NET_UCX_PEER_TIMEOUT", "3"},
                              {"UCX_DC_MLX5_TX_POLICY", "rand"}};
  checkDocumented(runOnCard(2, environment, [](Rank& rank) {
    rank.allowWarnings();
    Net net(rank);
    net.useDevice(rank.index());
    const Plan plan = steadyPlan(8, 100 * kKiB);
    {
      Duplex link(net, rank.peer(), plan.slots);
      link.exchange(plan);
      rank.barrier();
      setLink(0, Link::Cut);
      std::deque<Stream> streams{{link.sender, plan}, {link.receiver, plan}};
      driveAll(streams);
      for (const Stream& stream : streams) EXPECT_EQ(stream.result(), ncclRemoteError);
    }
    rank.barrier();
    setLink(0, Link::Up);
    Duplex(net, rank.peer(), plan.slots).exchange(plan);
  }));
}

}  // namespace nccl_ucx::test
