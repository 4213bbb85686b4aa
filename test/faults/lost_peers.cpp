// Peers that are killed, cut off, stopped or gone in good order.
#include <unistd.h>

#include <csignal>

#include "faults/traffic.h"
#include "faults/troubleshooting.h"

namespace nccl_ucx::test {
namespace {

enum class Activity { Sending, Receiving, Idle };

pid_t forkIdleChild() {
  const pid_t child = fork();
  if (child == 0) {
    sleepFor(scaled(30s));
    _exit(0);
  }
  return child;
}

using DeviceName = std::array<char, 256>;

DeviceName deviceName(const Net& net) {
  DeviceName name{};
  std::string(net.properties(net.device()).name).copy(name.data(), name.size() - 1);
  return name;
}

}  // namespace

TEST_CASE("a killed peer gives a remote error within 2 s, and one warning that names it") {
  const int table = GENERATE(from_range(endTables()));
  const Activity survivor = GENERATE(Activity::Sending, Activity::Receiving, Activity::Idle);
  const bool childLivesOn = GENERATE(false, true);
  CAPTURE(survivor, childLivesOn);
  const Plan plan = endlessPlan();
  checkDocumented(runPair(
      {.table = table},
      [&](Rank& rank, Net& net) {
        Duplex link(net, 1, plan.slots);
        Duplex other(net, 1);
        const auto theirDevice = rank.hear<DeviceName>(1);
        const auto child = rank.hear<pid_t>(1);
        Stream stream =
            survivor == Activity::Sending ? Stream(link.sender, plan) : Stream(link.receiver, plan);
        if (survivor != Activity::Idle) warmUp(stream);
        const Stopwatch watch;
        rank.kill(1);
        const ncclResult_t result = stream.outcome();
        const Seconds elapsed = watch.elapsed();
        if (childLivesOn) EXPECT(kill(child, SIGKILL) == 0);
        EXPECT_EQ(result, ncclRemoteError);
        EXPECT_LE(elapsed, scaled(2s));
        EXPECT_EQ(other.receiver.receive({8}).outcome(), ncclRemoteError);
        EXPECT_EQ(other.sender.send({8}).outcome(), ncclRemoteError);
        rank.expectWarning({hostName(), show(rank.pid(1)), deviceName(net).data(), theirDevice.data()});
      },
      [&](Rank& rank, Net& net) {
        Duplex link(net, 0, plan.slots);
        const Duplex other(net, 0);
        rank.tell(0, deviceName(net));
        rank.tell(0, childLivesOn ? forkIdleChild() : 0);
        if (survivor == Activity::Sending) Stream(link.receiver, plan).finish();
        if (survivor == Activity::Receiving) Stream(link.sender, plan).finish();
        rank.waitToBeKilled();
      }));
}

// UCX has one end of each socket wait for the other's call, which then never comes.
TEST_CASE("a peer that is killed while its helpers' sockets open is reported at once", "[tcp]") {
  const Variables settings{{"NCCL_SOCKET_NTHREADS", "4"}, {"NCCL_NSOCKS_PERTHREAD", "4"}};
  runNets(1 + cappedCount(20), {.environment = settings}, [&](Rank& rank, Net& net) {
    if (rank.index() != 0) {
      waitUntil("its turn", [&] { return sleepFor(5ms), rank.hasNewsFrom(0); });
      rank.await(0);
      const Duplex link(net, 0);
      return rank.waitToBeKilled();
    }
    for (int victim = 1; victim <= cappedCount(20); ++victim) {
      rank.signal(victim);
      Duplex link(net, victim);
      sleepFor(100us * victim);
      rank.kill(victim);
      EXPECT_EQ(link.receiver.receive({8}).outcome(), ncclRemoteError);
    }
    rank.allowWarnings();
  });
}

TEST_CASE("a rank outlives one peer after another, each killed in mid-transfer") {
  const Plan plan = endlessPlan();
  runNets(1 + cappedCount(10), {}, [&](Rank& rank, Net& net) {
    if (rank.index() != 0) {
      waitUntil("its turn", [&] { return sleepFor(5ms), rank.hasNewsFrom(0); });
      Duplex(net, 0, plan.slots).exchange(plan);
    }
    for (int victim = 1; victim < rank.size(); ++victim) {
      Duplex link(net, victim, plan.slots);
      std::deque<Stream> streams{{link.sender, plan}, {link.receiver, plan}};
      waitUntil("traffic",
                [&] { return streams[0].advance() || streams[1].advance() || streams[1].completed() > 1; });
      rank.kill(victim);
      for (Stream& stream : streams) EXPECT_EQ(stream.outcome(), ncclRemoteError);
      rank.expectWarning({show(rank.pid(victim))});
    }
  });
}

TEST_CASE("a silent partition is reported on both sides in time", "[tcp][netns][partition]") {
  const bool busy = GENERATE(false, true);
  CAPTURE(busy);
  const Plan plan = endlessPlan();
  checkDocumented(runRanks(2, {.environment = {{"NCCL_NET_UCX_PEER_TIMEOUT", "2"}}}, [&](Rank& rank) {
    joinByRails(rank, 2);
    Net net(rank);
    net.useDevice(busy ? 0 : 1);
    Duplex link(net, rank.peer(), plan.slots);
    Stream stream = busy && rank.index() == 0 ? Stream(link.sender, plan) : Stream(link.receiver, plan);
    if (busy) warmUp(stream);
    rank.barrier();
    dropIncomingPackets();
    const Stopwatch watch;
    EXPECT_EQ(stream.outcome(), ncclRemoteError);
    EXPECT_LE(watch.elapsed(), 2s + scaled(5s));
    const int rail = net.device();
    rank.expectWarning(
        {hostName(), show(rank.pid(rank.peer())), railAddress(rail, rank.peer()), railName(rail)});
    const Stopwatch closing;
    link.sender.close();
    link.receiver.close();
    EXPECT_LE(closing.elapsed(), scaled(2s));
    rank.barrier();
  }));
}

TEST_CASE("a partition shorter than the timeout loses nothing", "[tcp][netns][partition]") {
  const Plan plan = steadyPlan(40, kMiB);
  runRanks(2, {}, [&](Rank& rank) {
    joinByRails(rank);
    Net net(rank);
    Duplex link(net, rank.peer(), plan.slots);
    Stream stream = rank.index() == 0 ? Stream(link.sender, plan) : Stream(link.receiver, plan);
    warmUp(stream);
    dropIncomingPackets();
    pollFor(300ms, [&] { return stream.advance(); });
    admitIncomingPackets();
    stream.finish();
    rank.barrier();
  });
}

TEST_CASE("a connect to a host that is gone fails in time", "[tcp][netns][partition]") {
  checkDocumented(runRanks(2, {.environment = {{"NCCL_NET_UCX_PEER_TIMEOUT", "2"}}}, [](Rank& rank) {
    joinByRails(rank);
    Net net(rank);
    if (rank.index() == 1) {
      dropIncomingPackets();
      net.listenFor(0);
    } else {
      const auto handle = rank.hear<Handle>(1);
      const Stopwatch watch;
      EXPECT_EQ(net.connectFailure(handle), ncclRemoteError);
      EXPECT_LE(watch.elapsed(), 2s + scaled(5s));
      rank.expectWarning({railAddress(0, 1)});
    }
    rank.barrier();
  }));
}

TEST_CASE("a peer that is only stopped is not dead", "[stopped]") {
  const Seconds stop(number("PLUGIN_TEST_STOP_SECONDS", 5));
  // Enough to fill every buffer between the two.
  const Plan plan = steadyPlan(24, cappedSize(2 * kMiB));
  // Far shorter than the stop. It also limits UCX's wire-up, which takes seconds under emulation.
  const std::string timeout = std::to_string(std::max(2, static_cast<int>(stop.count()) / 3));
  const JobOptions options{.environment = {{"NCCL_NET_UCX_PEER_TIMEOUT", timeout}}, .deadline = stop + 60s};
  runPair(
      options,
      [&](Rank& rank, Net& net) {
        Duplex link(net, 1, plan.slots);
        Net latecomer(rank);
        const auto handle = rank.hear<Handle>(1);
        Handle retried = handle;
        void* comm = nullptr;
        const auto connected = [&] {
          return comm != nullptr || (comm = latecomer.tryConnect(retried)) != nullptr;
        };
        Listener halfOpen = latecomer.listenFor(1);
        std::deque<Stream> streams{{link.sender, plan}, {link.receiver, plan}};
        rank.await(1);
        rank.freeze(1);
        EXPECT(!pollFor(stop, [&] { return connected(), streams[0].advance(), streams[1].advance(); }));
        if (stop > 20s) rank.expectWarning({"its process does not answer", "as long as it takes"});
        if (stop > 5s) rank.allowWarnings();
        rank.thaw(1);
        rank.signal(1);
        finishAll(streams);
        waitUntil("connect", connected);
        Sender(latecomer.adopt(comm, handle)).send({100}).wait();
        Receiver(latecomer.accept(halfOpen)).expect({100});
      },
      [&](Rank& rank, Net& net) {
        Duplex link(net, 0, plan.slots);
        Net latecomer(rank);
        Listener listener = latecomer.listenFor(0);
        const auto handle = rank.hear<Handle>(0);
        Handle retried = handle;
        std::deque<Stream> streams{{link.sender, plan}, {link.receiver, plan}};
        for (Stream& stream : streams) stream.advance();
        void* comm = latecomer.tryConnect(retried);
        rank.signal(0);
        pollFor(options.deadline, [&] { return rank.hasNewsFrom(0); });
        finishAll(streams);
        Receiver(latecomer.accept(listener)).expect({100});
        waitUntil("connect",
                  [&] { return comm != nullptr || (comm = latecomer.tryConnect(retried)) != nullptr; });
        Sender(latecomer.adopt(comm, handle)).send({100}).wait();
      });
}

TEST_CASE("a peer's orderly close fails only what it can no longer complete") {
  const size_t large = cappedSize(16 * kMiB);
  const JobOptions options{.table = GENERATE(from_range(endTables())),
                           .environment = {{"NCCL_NET_UCX_EAGER_WINDOW", "64K"}}};
  checkDocumented(runPair(
      options,
      [&](Rank& rank, Net& net) {
        Duplex lasting(net, 1);
        Duplex closing(net, 1, {2, large});
        Sender neverAccepted(net.connectTo(1), {1, large});
        Request delivered = closing.receiver.receive({100});
        Request surplus = closing.receiver.receive({100});
        rank.barrier();
        rank.barrier();
        const Stopwatch watch;
        delivered.wait();
        EXPECT_EQ(surplus.outcome(), ncclRemoteError);
        rank.expectWarning({show(rank.pid(1))});
        rank.allowWarnings();
        // Until it has heard of the close, a sender may use up its window.
        const Plan beyondWindow = steadyPlan(100, large, 1);
        EXPECT_EQ(Stream(closing.sender, beyondWindow).outcome(), ncclRemoteError);
        EXPECT_EQ(Stream(neverAccepted, beyondWindow).outcome(), ncclRemoteError);
        EXPECT_LE(watch.elapsed(), scaled(2s));
        lasting.exchange(steadyPlan(20, 4 * kKiB));
      },
      [](Rank& rank, Net& net) {
        Duplex lasting(net, 0);
        {
          Duplex closing(net, 0);
          const Listener listener = net.listenFor(0);
          rank.barrier();
          closing.sender.send({100}).wait();
          EXPECT_OK(net.plugin().closeListen(listener.comm));
        }
        rank.barrier();
        lasting.exchange(steadyPlan(20, 4 * kKiB));
        rank.awaitEnd(0);
      }));
}

}  // namespace nccl_ucx::test
