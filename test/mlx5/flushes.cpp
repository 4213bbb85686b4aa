// iflush, whose reads go through a queue pair that all connections of a port share. Rank 1 receives, on
// mlx5_1.
#include "mlx5/card.h"

namespace nccl_ucx::test {
namespace {

constexpr int kFlushed = 9000;

struct GpuConnection {
  GpuConnection(Rank& rank, Net& net) : end(rank, net) { transfer(end, piece, Cuda::Forbidden); }

  void* flushGroup() {
    return end.startFlush(std::vector(kMaxGroup, piece), std::vector(kMaxGroup, kFlushed));
  }

  Memory memory{Kind::Device, 2 * kMiB};
  End end;
  const Piece piece{&memory, end.enrol(memory), 1, kFlushed};
};

void runOnGpus(const Variables& environment, const NetBody& body) {
  runOnCard(2, environment, [&](Rank& rank) {
    startGpu();
    Net net(rank);
    net.useDevice(rank.index());
    body(rank, net);
  });
}

// Rank 1 has paused its link and posted reads. They complete while a debugger or a scheduler stops it.
void stopRank1WhileItsReadsComplete(Rank& rank, Seconds time) {
  rank.freeze(1);
  setLink(1, Link::Up);
  waitUntil("the reads", [] { return connectx::waitingBlocksOf(1) == 0; });
  sleepFor(time);
  rank.thaw(1);
}

}  // namespace

// Without this, no case would notice a flush that does nothing.
TEST_CASE("the card leaves a write to the GPU in flight until it is flushed") {
  runOnGpus({}, [](Rank& rank, Net& net) {
    GpuConnection connection(rank, net);
    End& end = connection.end;
    for (bool sawStaleBytes = false; !sawStaleBytes;) {
      if (end.sends()) {
        rank.await(1);
        end.finish(end.startSend(connection.piece));
        sawStaleBytes = rank.hear<bool>(1);
        continue;
      }
      connection.memory.writeCanary(1, kFlushed);
      const std::vector<std::byte> before = connection.memory.read(1, kFlushed);
      void* request = end.startReceive({connection.piece});
      rank.signal(0);
      end.finish(request);
      sawStaleBytes = connection.memory.read(1, kFlushed) == before;
      end.finish(connection.flushGroup());
      EXPECT(connection.memory.read(1, kFlushed) != before);
      rank.tell(0, sawStaleBytes);
    }
  });
}

TEST_CASE("a process may be stopped while deregMr waits for a flush") {
  runOnGpus({}, [](Rank& rank, Net& net) {
    GpuConnection other(rank, net);
    GpuConnection closing(rank, net);
    if (rank.index() == 0) {
      rank.await(1);
      sleepFor(50ms);
      stopRank1WhileItsReadsComplete(rank, 1s);
    } else {
      setLink(1, Link::Paused);
      for (int i = 0; i < kMaxReceives; ++i) closing.flushGroup();
      rank.signal(0);
      closing.end.close();
    }
    rank.barrier();
    transfer(other.end, other.piece, Cuda::Forbidden);
  });
}

TEST_CASE("one test finds a flush that completed while the process was stopped") {
  const std::string failover = GENERATE("off", "on");
  CAPTURE(failover);
  runOnGpus({{"NCCL_NET_UCX_FAILOVER", failover}}, [&](Rank& rank, Net& net) {
    GpuConnection connection(rank, net);
    if (rank.index() == 0) {
      rank.await(1);
      stopRank1WhileItsReadsComplete(rank, failover == "on" ? 1s : 20ms);
      rank.signal(1);
    } else {
      setLink(1, Link::Paused);
      void* flush = connection.flushGroup();
      EXPECT(!connection.end.isDone(flush));
      rank.signal(0);
      while (!rank.hasNewsFrom(0)) sleepFor(20us);
      EXPECT(connection.end.isDone(flush));
      rank.await(0);
    }
    transfer(connection.end, connection.piece, Cuda::Forbidden);
  });
}

TEST_CASE("a close gives up on a flush that is stuck, and spares those of other connections") {
  runOnGpus({}, [](Rank& rank, Net& net) {
    Net elsewhere(rank);
    elsewhere.useDevice(net.device());
    GpuConnection other(rank, net);
    GpuConnection closing(rank, rank.index() == 0 ? elsewhere : net);
    if (rank.index() == 0) closing.end.close();
    rank.barrier();
    if (rank.index() == 1) {
      closing.end.finish(closing.flushGroup());
      setLink(1, Link::Paused);
      closing.flushGroup();
      void* flush = other.flushGroup();
      closing.end.deregister();
      setLink(1, Link::Up);
      other.end.finish(flush);
    }
    rank.barrier();
    transfer(other.end, other.piece, Cuda::Forbidden);
  });
}

TEST_CASE("an abort waits for a stuck port once, however many connections have flushes on it") {
  runOnGpus({}, [](Rank& rank, Net& net) {
    std::deque<GpuConnection> connections;
    for (int i = 0; i < 12; ++i) connections.emplace_back(rank, net);
    rank.barrier();
    if (rank.index() == 1) {
      setLink(1, Link::Paused);
      for (GpuConnection& each : connections) each.flushGroup();
      const Stopwatch watch;
      for (GpuConnection& each : connections) each.end.deregister();
      EXPECT_LE(watch.elapsed(), scaled(2s));
      setLink(1, Link::Up);
    }
    rank.barrier();
  });
}

TEST_CASE("under failover, a flush that its port cannot make goes through another") {
  runOnGpus({{"NCCL_NET_UCX_FAILOVER", "on"}}, [](Rank& rank, Net& net) {
    standIn()->unreadablePins = rank.index();
    const GpuConnection connection(rank, net);
    EXPECT_EQ(standIn()->unreadablePins.load(), 0);
    rank.barrier();
  });
}

}  // namespace nccl_ucx::test
