// Closing with transfers in flight, and what must still arrive after a close.
#include <unistd.h>

#include <thread>

#include "faults/troubleshooting.h"

namespace nccl_ucx::test {
namespace {

enum class PeerState { Alive, Frozen, Dead };

// Endless traffic both ways: large messages on one connection, and small ones on another.
class Traffic {
 public:
  Traffic(Net& net, int peer) {
    for (const Plan& plan : plans_) {
      Duplex& link = links_.emplace_back(net, peer, plan.slots);
      streams_.emplace_back(link.sender, plan);
      streams_.emplace_back(link.receiver, plan);
      comms_.insert(comms_.end(), {&link.sender, &link.receiver});
    }
  }

  void runFor(Seconds time) {
    pollFor(time, [&] {
      for (Stream& stream : streams_) EXPECT(!stream.advance());
      return false;
    });
  }

  void runUntilAborted() {
    driveAll(streams_);
    for (const Stream& stream : streams_) EXPECT_EQ(stream.result(), ncclRemoteError);
  }

  // As NCCL does it: each comm's memory is gone before that comm is closed, and before the next is touched.
  void abort(size_t first) {
    Seconds inPlugin{};
    for (size_t i = 0; i < comms_.size(); ++i) {
      Comm& comm = *comms_[(first + i) % comms_.size()];
      const Stopwatch deregistering;
      comm.deregister();
      inPlugin += deregistering.elapsed();
      comm.buffer().seal();
      const Stopwatch closing;
      comm.close();
      inPlugin += closing.elapsed();
    }
    EXPECT_LE(inPlugin, scaled(2s));
  }

  void expectUntouched() {
    for (Comm* comm : comms_) comm->buffer().expectUntouched();
  }

 private:
  std::array<Plan, 2> plans_{steadyPlan(2000, cappedSize(3 * kMiB), 2), steadyPlan(30000, 2000, 16)};
  std::deque<Duplex> links_;
  std::deque<Stream> streams_;
  std::vector<Comm*> comms_;
};

// If the news comes while no request is open, the error and its warning come with the next call.
void expectWarningOfAbort(Rank& rank) {
  const std::string first = rank.expectWarning({show(rank.pid(0))});
  if (first.find("may not have received") != std::string::npos) rank.expectWarning({show(rank.pid(0))});
}

// A communicator with a proxy of its own. Before v11, only the thread that sets it up tells it apart.
struct Bystander {
  explicit Bystander(Rank& rank) : net(rank) {
    std::thread([&] { link.emplace(net, rank.peer(), plan.slots); }).join();
  }

  Plan plan = steadyPlan(8, cappedSize(256 * kKiB));
  Net net;
  std::optional<Duplex> link;
};

}  // namespace

TEST_CASE("an abort returns within 2 s, leaves its buffers alone and spares other communicators") {
  const int table = GENERATE(from_range(endTables()));
  const PeerState peer = GENERATE(PeerState::Alive, PeerState::Frozen, PeerState::Dead);
  CAPTURE(peer);
  const JobResult result = runPair(
      {.table = table},
      [&](Rank& rank, Net& net) {
        Bystander bystander(rank);
        Traffic traffic(net, 1);
        traffic.runFor(scaled(20ms));
        if (peer == PeerState::Frozen) rank.freeze(1);
        if (peer == PeerState::Frozen) traffic.runFor(10ms);
        if (peer == PeerState::Dead) rank.kill(1);
        if (peer == PeerState::Dead) rank.allowWarnings();
        traffic.abort(0);
        if (peer == PeerState::Frozen) rank.thaw(1);
        if (peer != PeerState::Dead) bystander.link->exchange(bystander.plan);
        sleepFor(scaled(50ms));
        traffic.expectUntouched();
      },
      [](Rank& rank, Net& net) {
        Bystander bystander(rank);
        Traffic traffic(net, 0);
        traffic.runUntilAborted();
        expectWarningOfAbort(rank);
        bystander.link->exchange(bystander.plan);
      });
  if (peer != PeerState::Dead) checkDocumented(result);
}

TEST_CASE(
    "aborts at any moment, by one side or both at once, leave the process fit for the next communicator") {
  runRanks(2, {.table = GENERATE(from_range(endTables()))}, [](Rank& rank) {
    rank.allowWarnings();
    for (int round = 0; round < cappedCount(12); ++round) {
      Net net(rank);
      Traffic traffic(net, rank.peer());
      rank.barrier();
      const bool both = round % 3 == 2;
      if (both || round % 3 == rank.index()) {
        traffic.runFor(scaled(1us) * (mix(testSeed(), round) % 8000));
        if (both) rank.barrier();
        traffic.abort(round);
        rank.barrier();
        traffic.expectUntouched();
      } else {
        traffic.runUntilAborted();
        rank.barrier();
      }
    }
  });
}

TEST_CASE("after an abort the same worker serves its other peers, and that peer again") {
  const PeerState peer = GENERATE(PeerState::Alive, PeerState::Frozen);
  CAPTURE(peer);
  const Plan plan = steadyPlan(4, cappedSize(256 * kKiB));
  runNets(3, {}, [&](Rank& rank, Net& net) {
    if (rank.index() == 2) {
      Duplex lasting(net, 0, plan.slots);
      lasting.exchange(plan);
      return;
    }
    if (rank.index() == 1) {
      Traffic aborted(net, 0);
      aborted.runUntilAborted();
      expectWarningOfAbort(rank);
      Duplex(net, 0, plan.slots).exchange(plan);
      return;
    }
    Duplex lasting(net, 2, plan.slots);
    Traffic traffic(net, 1);
    traffic.runFor(scaled(20ms));
    const std::vector<std::string> threads = listDirectory("/proc/self/task");
    if (peer == PeerState::Frozen) rank.freeze(1);
    if (peer == PeerState::Frozen) traffic.runFor(10ms);
    traffic.abort(0);
    if (peer == PeerState::Frozen) rank.thaw(1);
    Duplex again(net, 1, plan.slots);
    again.exchange(plan);
    EXPECT_EQ(listDirectory("/proc/self/task"), threads);  // a new worker would have a thread of its own
    lasting.exchange(plan);
    traffic.expectUntouched();
  });
}

TEST_CASE("closing hundreds of connections to a frozen peer waits once") {
  runNets(2, {}, [](Rank& rank, Net& net) {
    std::deque<Duplex> links;
    for (int i = 0; i < cappedCount(200); ++i) links.emplace_back(net, rank.peer());
    if (rank.index() == 1) {
      for (Duplex& link : links) link.receiver.receive({100});
      links.front().sender.send({8}).wait();
      rank.signal(0);
      rank.waitToBeKilled();
    }
    links.front().receiver.expect({8});
    rank.await(1);
    sleepFor(scaled(50ms));  // on RC, for the slots
    rank.freeze(1);
    for (Duplex& link : links) link.sender.send({100}).poll();
    const Stopwatch watch;
    links.clear();
    net.finalize();
    EXPECT_LE(watch.elapsed(), 1s + scaled(2s));
    rank.allowWarnings();
    rank.kill(1);
  });
}

TEST_CASE("closing connections to several frozen peers waits once") {
  constexpr int kRanks = 5;
  runNets(kRanks, {}, [](Rank& rank, Net& net) {
    std::deque<Sender> senders;
    if (rank.index() > 0) {
      Receiver receiver(net.acceptFrom(0));
      rank.signal(0);
      rank.waitToBeKilled();
    }
    for (int peer = 1; peer < kRanks; ++peer) {
      senders.emplace_back(net.connectTo(peer));
      rank.await(peer);
      rank.freeze(peer);
      senders.back().send({100}).poll();
    }
    const Stopwatch watch;
    senders.clear();
    EXPECT_LE(watch.elapsed(), 1s + scaled(2s));
    rank.allowWarnings();
    for (int peer = 1; peer < kRanks; ++peer) rank.kill(peer);
  });
}

TEST_CASE("closing connections to many communicators of one frozen peer waits once") {
  constexpr int kCommunicators = 40;
  const std::string failover = GENERATE("off", "on");
  CAPTURE(failover);
  runNets(2, {.environment = {{"NCCL_NET_UCX_FAILOVER", failover}}}, [](Rank& rank, Net& net) {
    if (rank.index() == 1) {
      std::deque<Net> nets;
      std::deque<Receiver> receivers;
      for (int i = 0; i < kCommunicators; ++i) receivers.emplace_back(nets.emplace_back(rank).acceptFrom(0));
      for (Receiver& receiver : receivers) receiver.expect({100});
      for (Receiver& receiver : receivers) receiver.receive({100});
      sleepFor(scaled(200ms));  // on RC, for the slots
      rank.signal(0);
      rank.waitToBeKilled();
    }
    std::deque<Sender> senders;
    for (int i = 0; i < kCommunicators; ++i) senders.emplace_back(net.connectTo(1));
    for (Sender& sender : senders) sender.send({100}).wait();
    rank.await(1);
    rank.freeze(1);
    // These are done, and the closes orderly, unless they await the peer's process, as on RC under failover.
    std::deque<Request> last;
    for (Sender& sender : senders) last.push_back(sender.send({100}));
    pollFor(scaled(200ms), [&] {
      return std::ranges::count_if(last, [](Request& each) { return each.poll(); }) == kCommunicators;
    });
    const Stopwatch watch;
    senders.clear();
    EXPECT_LE(watch.elapsed(), 1s + scaled(2s));
    rank.allowWarnings();
    rank.kill(1);
  });
}

TEST_CASE("a request may be tested after its memory is deregistered") {
  runPair(
      {},
      [](Rank& rank, Net& net) {
        Sender sender(net.connectTo(1));
        Request request = sender.send({100});
        rank.await(1);
        sender.deregister();
        rank.allowWarnings();
        const ncclResult_t result = request.outcome();
        EXPECT(result == ncclSuccess || result == ncclInvalidUsage);
      },
      [](Rank& rank, Net& net) {
        Receiver receiver(net.acceptFrom(0));
        receiver.expect({100});
        rank.signal(0);
      });
}

TEST_CASE("what was sent arrives over a slow link, though the sender closes and exits", "[tcp][netns]") {
  const Plan plan = steadyPlan(8, 16 * kKiB);
  runRanks(2, {.environment = {{"UCX_TCP_SNDBUF", "1m"}}}, [&](Rank& rank) {
    joinByRails(rank);
    Net net(rank);
    if (rank.index() == 1) {
      Receiver receiver(net.acceptFrom(0), plan.slots);
      Stream(receiver, plan).finish();
      return;
    }
    Sender sender(net.connectTo(1), plan.slots);
    runShell("tc qdisc add dev rail0 root tbf rate 400kbit burst 4k latency 300ms");
    Stream(sender, plan).finish();
    sender.close();
    _exit(0);
  });
}

TEST_CASE("what was sent arrives, though the sender closes and exits while the receiver makes no call") {
  const int table = GENERATE(from_range(endTables()));
  const size_t size = GENERATE(size_t{100}, cappedSize(kMiB));
  CAPTURE(size);
  const Plan plan = steadyPlan(kMaxReceives, size, kMaxReceives);
  runPair(
      {.table = table},
      [&](Rank&, Net& net) {
        Sender sender(net.connectTo(1), plan.slots);
        Stream(sender, plan).finish();
        sender.close();
        _exit(0);
      },
      [&](Rank& rank, Net& net) {
        Receiver receiver(net.acceptFrom(0), plan.slots);
        std::vector<Request> requests;
        for (const Message& message : plan.sends) requests.push_back(receiver.receive(message));
        rank.awaitEnd(0);
        sleepFor(20ms);  // for the plugin to notice
        for (Request& request : requests) EXPECT_EQ(request.wait(), plan.groups[0].sizes);
      });
}

TEST_CASE("what was sent ahead can be received, even accepted, after the sender has gone", "[tcp]") {
  const Plan plan = steadyPlan(200, 4 * kKiB);
  runPair(
      {.table = GENERATE(from_range(endTables()))},
      [&](Rank&, Net& net) {
        Sender sender(net.connectTo(1), plan.slots);
        Stream(sender, plan).finish();
      },
      [&](Rank& rank, Net& net) {
        Listener listener = net.listenFor(0);
        rank.awaitEnd(0);
        sleepFor(20ms);
        Receiver receiver(net.accept(listener), plan.slots);
        Stream(receiver, plan).finish();
        EXPECT_EQ(receiver.receive({8}).outcome(), ncclRemoteError);
        rank.expectWarning({show(rank.pid(0))});
      });
}

TEST_CASE("a receiver that was frozen while the sender closed gets whole messages or an error") {
  const Plan plan = steadyPlan(kMaxReceives + 1, cappedSize(256 * kKiB), kMaxReceives);
  // Rank 2 is there to thaw the receiver.
  runRanks(3, {}, [&](Rank& rank) {
    rank.allowWarnings();
    if (rank.index() == 2) {
      rank.awaitEnd(0);
      rank.thaw(1);
      return;
    }
    Net net(rank);
    if (rank.index() == 0) {
      Sender sender(net.connectTo(1), plan.slots);
      sender.send({8, 1}).wait();
      rank.await(1);
      sleepFor(scaled(50ms));  // on the direct path, for the grants
      rank.freeze(1);
      for (int i = 0; i < 2; ++i) {
        Request request = sender.send(plan.sends[0]);
        pollFor(100ms, [&] { return request.poll(); });
      }
      const Stopwatch watch;
      sender.close();
      EXPECT_LE(watch.elapsed(), scaled(2s));
    } else {
      Receiver receiver(net.acceptFrom(0), plan.slots);
      receiver.expect({8, 1});
      Stream stream(receiver, plan);
      stream.advance();
      rank.signal(0);
      rank.awaitEnd(0);
      EXPECT_EQ(stream.outcome(), ncclRemoteError);
      EXPECT_LE(stream.completed(), 2U);
    }
  });
}

}  // namespace nccl_ucx::test
