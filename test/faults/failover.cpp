// Two hosts under failover, with checked traffic both ways while their links fail.
#include <atomic>
#include <thread>

#include "faults/control_sockets.h"
#include "faults/traffic.h"
#include "faults/troubleshooting.h"

namespace nccl_ucx::test {
namespace {

const Variables kFailover{{"NCCL_NET_UCX_FAILOVER", "on"}};

// One port, one with a standby, or two that are fused.
enum class Device { Lone, WithStandby, Fused };

JobResult runHosts(Device device, const JobOptions& options, const NetBody& body) {
  return runRanks(2, options, [&](Rank& rank) {
    joinByRails(rank, device == Device::Lone ? 1 : 2);
    keepPeersHost(rank);
    Net net(rank);
    int fused = 0;
    if (device == Device::Fused) EXPECT_OK(net.plugin().makeVDevice(&fused, {0, 1}));
    net.useDevice(fused);
    body(rank, net);
  });
}

// Rounds of random messages on two connections each way, for as long as rank 0's script runs beside them.
class Rounds {
 public:
  Rounds(Rank& rank, Net& net) : rank_(rank) {
    for (int i = 0; i < 2; ++i) links_.emplace_back(net, rank.peer(), planFor(0).slots);
    runOne();
  }

  void runDuring(const std::function<void()>& script) {
    std::atomic<bool> over = false;
    std::thread thread([&] {
      if (rank_.index() == 0) script();
      over = true;
    });
    for (bool last = false; !last; sleepFor(10ms)) {
      last = rank_.index() == 0 ? over.load() : rank_.hear<bool>(0);
      if (rank_.index() == 0) rank_.tell(1, last);
      runOne();
    }
    thread.join();
  }

  // For the script. The round under way may have been through already, so this waits for the next too.
  void expectTrafficWithin(Seconds limit, Where where = {}) const {
    const int wanted = done_ + 2;
    if (!pollFor(limit, [&] { return sleepFor(10ms), done_ >= wanted; }))
      fail("the traffic has stopped", where);
  }
  void expectToUse(int rail, Seconds limit, Where where = {}) const {
    const int64_t wanted = bytesReceivedOn(rail) + 2 * int64_t{kMiB};
    if (!pollFor(limit, [&] { return sleepFor(10ms), bytesReceivedOn(rail) >= wanted; }))
      fail(railName(rail) + " is idle", where);
  }

 private:
  static Plan planFor(int round) { return randomPlan(mix(testSeed(), round), 6, 300 * kKiB, 2); }

  void runOne() {
    const Plan plan = planFor(done_);
    std::deque<Stream> streams;
    for (Duplex& link : links_) {
      streams.emplace_back(link.sender, plan);
      streams.emplace_back(link.receiver, plan);
    }
    finishAll(streams);
    ++done_;
  }

  Rank& rank_;
  std::deque<Duplex> links_;
  std::atomic<int> done_ = 0;
};

void setRail(int rail, bool up) {
  runShell("ip link set " + railName(rail) + (up ? " up" : " down"));
}

void awaitLine(int level, Parts parts) {
  waitUntil("a line in the log", [&] { return sleepFor(20ms), !logged(level, parts).empty(); });
}

}  // namespace

TEST_CASE("traffic leaves a dead port, and returns when it is back", "[tcp][netns]") {
  const Device device = GENERATE(Device::WithStandby, Device::Fused);
  // With the carrier gone, or in silence as behind a broken switch.
  const bool silently = GENERATE(false, true);
  CAPTURE(device, silently);
  checkDocumented(runHosts(device, {.environment = kFailover}, [&](Rank& rank, Net& net) {
    Rounds rounds(rank, net);
    rounds.runDuring([&] {
      silently ? dropIncomingPackets("iifname rail0") : setRail(0, false);
      rounds.expectTrafficWithin(2s + scaled(1s));
    });
    // NCCL connects when a peer is first needed, which may be now.
    Duplex(net, rank.peer()).exchange(steadyPlan(2, 100));
    Net another(rank);
    another.useDevice(net.device());
    if (silently) Duplex(another, rank.peer()).exchange(steadyPlan(2, 100));
    EXPECT(logged(NCCL_LOG_INFO, {"is back"}).empty());
    rounds.runDuring([&] {
      silently ? admitIncomingPackets() : setRail(0, true);
      rounds.expectToUse(0, 9s + scaled(1s));
    });
    awaitLine(NCCL_LOG_INFO, {"rail0 is back"});
    const std::string warning =
        rank.expectWarning({"from rail0", show(rank.pid(rank.peer())), "moved its traffic to rail1"});
    // At the far end of the cable, the kernel may take a second to report the loss of carrier.
    if (rank.index() == 0 || silently) EXPECT_EQ(containsAll(warning, {"no carrier"}), !silently);
    rank.barrier();
  }));
}

TEST_CASE("traffic goes on while rails die in turn", "[tcp][netns]") {
  runHosts(Device::Fused,
           {.environment = {{"NCCL_IB_RESILIENCY_PORT_FAILOVER", "1"}, {"NCCL_SOCKET_NTHREADS", "2"}}},
           [](Rank& rank, Net& net) {
             rank.allowWarnings();
             Rounds rounds(rank, net);
             rounds.runDuring([&] {
               setRail(0, false);
               sleepFor(900ms);  // about when it moves
               setRail(1, false);
               sleepFor(500ms);
               setRail(0, true);
               rounds.expectTrafficWithin(5s + scaled(1s));
               setRail(1, true);
               setRail(0, false);
               rounds.expectTrafficWithin(5s + scaled(1s));
             });
             rank.barrier();
           });
}

// PLUGIN_TEST_FLAPS=1000 is the long form.
TEST_CASE("a lone port's connections resume after each flap or reset, and leak nothing",
          "[tcp][netns][flaps]") {
  const int flaps = number("PLUGIN_TEST_FLAPS", 4);
  JobOptions options{.environment = kFailover, .deadline = 60s + flaps * 5s};
  // Sockets that open for speed would look like a leak.
  options.environment.insert(options.environment.end(), {"NCCL_SOCKET_NTHREADS", "0"});
  checkDocumented(runHosts(Device::Lone, options, [&](Rank& rank, Net& net) {
    const ControlSockets control(rank, net);
    Rounds rounds(rank, net);
    const auto flap = [&](int count) {
      for (int i = 0; i < count; ++i) {
        const int kind = i % 4;
        if (kind == 1 || kind == 3) setRail(0, false);
        if (kind < 3) resetSockets(control.dataDescriptors());
        if (kind == 2) resetSockets(control.descriptors());
        // The last kind resets nothing, and may be long enough for the plugin to give the sockets up.
        if (kind == 1 || kind == 3) {
          sleepFor(1ms * (mix(testSeed(), i) % (kind == 1 ? 400 : 2500)));
          setRail(0, true);
        }
        rounds.expectTrafficWithin(9s + scaled(1s));
      }
    };
    rounds.runDuring([&] { flap(2); });
    const int descriptors = openDescriptors();
    // UCX's pools grow in steps of 130 KiB, to the most sockets that were ever in the middle of a packet.
    const int64_t mostHeap = heapBytes() + int64_t{kMiB};
    rounds.runDuring([&] { flap(flaps); });
    // A socket that was given up while the link was down lasts until its keepalive.
    pollFor(20s,
            [&] { return sleepFor(50ms), openDescriptors() <= descriptors + 4 && heapBytes() <= mostHeap; });
    EXPECT_LE(openDescriptors(), descriptors + 4);
    EXPECT_LE(heapBytes(), mostHeap);
    rank.expectWarning({"from rail0", "reconnected on the same port"});
    rank.allowWarnings();
    rank.barrier();
  }));
}

TEST_CASE("under failover a killed peer, or the loss of every link, is still an error in time",
          "[tcp][netns]") {
  const bool killed = GENERATE(false, true);
  CAPTURE(killed);
  const Plan plan = endlessPlan();
  const Variables settings{kFailover.front(), {"NCCL_NET_UCX_PEER_TIMEOUT", killed ? "30" : "2"}};
  checkDocumented(runHosts(Device::WithStandby, {.environment = settings}, [&](Rank& rank, Net& net) {
    Duplex link(net, rank.peer(), plan.slots);
    Stream stream = rank.index() == 0 ? Stream(link.sender, plan) : Stream(link.receiver, plan);
    warmUp(stream);
    if (rank.index() == 0) killed ? rank.kill(1) : dropIncomingPackets();
    const Stopwatch watch;
    EXPECT_EQ(stream.outcome(), ncclRemoteError);
    EXPECT_LE(watch.elapsed(), killed ? scaled(2s) : 2s + scaled(5s));
    rank.expectWarning({"lost ", show(rank.pid(rank.peer()))});
    rank.barrier();
  }));
}

TEST_CASE("under failover a connect to a stopped peer outlasts one short outage after another",
          "[tcp][netns]") {
  const Variables settings{kFailover.front(), {"NCCL_NET_UCX_PEER_TIMEOUT", "3"}};
  runHosts(Device::Lone, {.environment = settings}, [](Rank& rank, Net& net) {
    if (rank.index() == 1) {
      std::deque<Listener> listeners;
      for (int i = 0; i < 3; ++i) listeners.push_back(net.listenFor(0));
      rank.waitToBeKilled();
    }
    std::array handles{rank.hear<Handle>(1), rank.hear<Handle>(1), rank.hear<Handle>(1)};
    const auto waitsFor = [&](Seconds time) {
      return !pollFor(time, [&] { return sleepFor(1ms), net.tryConnect(handles[0]) != nullptr; });
    };
    // The kernel ends each outage, on time however busy the machine is.
    runShell("nft 'add table inet cut; add set inet cut sources { type ipv4_addr; flags timeout; }'");
    dropIncomingPackets("ip saddr @sources");
    rank.freeze(1);
    EXPECT(waitsFor(800ms));
    for (const int other : {1, 2}) {
      runShell("nft 'add element inet cut sources { " + railAddress(0, 1) + " timeout 150ms }'");
      net.tryConnect(handles[other]);  // leaves a frame unacknowledged in the socket that they share
      EXPECT(waitsFor(other == 1 ? 3200ms : 300ms));
    }
    rank.kill(1);
  });
}

TEST_CASE("with NCCL_NET_UCX_ON_PEER_LOSS=wait, a lost peer draws one warning and no error") {
  checkDocumented(
      runNets(2, {.environment = {{"NCCL_NET_UCX_ON_PEER_LOSS", "wait"}}}, [](Rank& rank, Net& net) {
        Duplex link(net, rank.peer());
        link.exchange(steadyPlan(2, 100));
        rank.barrier();
        if (rank.index() == 1) rank.waitToBeKilled();
        Request receive = link.receiver.receive({100});
        rank.kill(1);
        waitUntil("the warning", [&] { return EXPECT(!receive.poll()), !logged(NCCL_LOG_WARN).empty(); });
        EXPECT(!pollFor(200ms, [&] { return receive.poll() || link.sender.trySend({100}); }));
        rank.expectWarning({"lost ", show(rank.pid(1)), "stay pending"});
      }));
}

}  // namespace nccl_ucx::test
