// The data path under strain: a sender far ahead, other threads at work, random traffic, hostile settings.
#include <atomic>
#include <thread>

#include "support/harness.h"

namespace nccl_ucx::test {
namespace {

// Several connections each way, each with a plan of its own.
void exchangeRandomTraffic(Rank& rank, Net& net, uint64_t seed, int connections, int groups) {
  std::deque<Plan> plans;
  std::deque<Duplex> links;
  std::deque<Stream> streams;
  for (int i = 0; i < connections; ++i) {
    // Deep queues of small messages, and shallow ones of large.
    const Plan& plan = plans.emplace_back(
        i % 2 == 0 ? randomPlan(mix(seed, i), cappedCount(groups), cappedSize(2 * kMiB), 2)
                   : randomPlan(mix(seed, i), cappedCount(groups), cappedSize(32 * kKiB), kMaxReceives));
    Duplex& link = links.emplace_back(net, rank.peer(), plan.slots);
    streams.emplace_back(link.sender, plan);
    streams.emplace_back(link.receiver, plan);
  }
  finishAll(streams);
}

}  // namespace

TEST_CASE("a sender far ahead is held back, while an awaited tag and other connections get through") {
  constexpr int kRunaway = 1;
  constexpr int kAwaited = 2;
  constexpr size_t kWindow = 256 * kKiB;
  constexpr size_t kDepth = 64;
  const size_t size = GENERATE(size_t{0}, 4 * kKiB, cappedSize(kMiB));
  CAPTURE(size);
  // Even an empty message costs the receiver something.
  const size_t mostAhead = kWindow / std::max<size_t>(size, 8);
  const size_t awaitedSize = cappedSize(kMiB);
  const JobOptions options{.table = GENERATE(from_range(endTables())),
                           .environment = {{"NCCL_NET_UCX_EAGER_WINDOW", show(kWindow)}}};
  runPair(
      options,
      [&](Rank& rank, Net& net) {
        Duplex other(net, 1);
        Sender sender(net.connectTo(1), {kDepth + 1, awaitedSize});
        sender.send({awaitedSize, kAwaited}).wait();
        rank.await(1);
        std::deque<Request> inFlight;
        size_t completed = 0;
        do {
          while (inFlight.size() < kDepth) inFlight.push_back(sender.send({size, kRunaway}));
          for (; !inFlight.empty() && inFlight.front().poll(); ++completed) {
            inFlight.front().wait();
            inFlight.pop_front();
          }
          EXPECT_LE(completed, mostAhead);
        } while (inFlight.size() < kDepth || pollFor(100ms, [&] { return inFlight.front().poll(); }));
        sender.send({awaitedSize, kAwaited}).wait();
        sender.send({8, kAwaited}).wait();
        other.exchange(steadyPlan(20, 4 * kKiB));
        rank.tell(1, completed + inFlight.size());
        for (Request& request : inFlight) request.wait();
      },
      [&](Rank& rank, Net& net) {
        Duplex other(net, 0);
        Receiver receiver(net.acceptFrom(0), {1, awaitedSize});
        receiver.expect({awaitedSize, kAwaited});
        const int64_t heapBefore = heapBytes();
        const int64_t residentBefore = residentBytes();
        rank.signal(0);
        receiver.expect({awaitedSize, kAwaited});
        receiver.expect({8, kAwaited});
        other.exchange(steadyPlan(20, 4 * kKiB));
        EXPECT_LE(heapBytes() - heapBefore, int64_t{16 * kWindow});
        // Early messages wait in mapped memory, which malloc does not count.
        if (!underSanitizer()) EXPECT_LE(residentBytes() - residentBefore, int64_t{8 * kWindow});
        for (auto left = rank.hear<size_t>(0); left > 0; --left) receiver.expect({size, kRunaway});
      });
}

TEST_CASE("registration, set-up and queries on other threads are safe beside traffic") {
  runNets(2, {.table = GENERATE(from_range(tables()))}, [](Rank& rank, Net& net) {
    const Plan plan = randomPlan(testSeed(), cappedCount(60), cappedSize(256 * kKiB));
    const Plugin& plugin = net.plugin();
    Duplex link(net, rank.peer(), plan.slots);
    std::atomic<bool> trafficOver = false;
    std::thread progress([&] {
      for (int round = 0; round < 3; ++round) link.exchange(plan);
      trafficOver = true;
    });
    std::thread application([&] {
      const Buffer buffer(64 * kKiB);
      waitUntil("the traffic to end", [&] {
        for (void* comm : {link.sender.raw(), link.receiver.raw()}) {
          void* memory = nullptr;
          EXPECT_OK(plugin.regMr(comm, buffer.data(), buffer.size(), NCCL_PTR_HOST, &memory));
          EXPECT_EQ(net.properties(net.device()).maxRecvs, kMaxGroup);
          EXPECT_OK(plugin.deregMr(comm, memory));
        }
        return trafficOver.load();
      });
    });
    for (int round = 0; round < 3; ++round) {
      Duplex(net, rank.peer()).exchange(steadyPlan(4, 1000));
      Net otherCommunicator(rank);
      Duplex(otherCommunicator, rank.peer()).exchange(steadyPlan(4, 1000));
    }
    progress.join();
    application.join();
  });
}

TEST_CASE("comms and listeners outlive the thread that made them") {
  runNets(2, {.table = GENERATE(from_range(tables()))}, [](Rank& rank, Net& net) {
    Listener listener;
    std::optional<Sender> sender;
    std::optional<Receiver> receiver;
    std::thread([&] { listener = net.listenFor(rank.peer()); }).join();
    std::thread([&] { sender.emplace(net.connectTo(rank.peer())); }).join();
    std::thread([&] { receiver.emplace(net.accept(listener)); }).join();
    std::thread sending([&] { sender->send({100}).wait(); });
    receiver->expect({100});
    sending.join();
  });
}

TEST_CASE("random traffic matches the model") {
  const int table = GENERATE(from_range(tables()));
  CAPTURE(testSeed());
  runNets(2, {.table = table},
          [&](Rank& rank, Net& net) { exchangeRandomTraffic(rank, net, mix(testSeed(), table), 6, 100); });
}

TEST_CASE("random traffic matches the model at the limits of our settings") {
  const Variables settings =
      GENERATE(Variables{{"NCCL_NET_UCX_EAGER_WINDOW", "64K"}, {"NCCL_NET_UCX_FLOWS", "1"}},
               Variables{{"NCCL_NET_UCX_EAGER_WINDOW", "1G"}, {"NCCL_NET_UCX_FLOWS", "16"}});
  CAPTURE(settings[0].second, testSeed());
  runNets(2, {.environment = settings},
          [](Rank& rank, Net& net) { exchangeRandomTraffic(rank, net, testSeed(), 6, 100); });
}

TEST_CASE("UCX settings meant for something else do not break the contract", "[tcp]") {
  struct Hostile {
    Variables first;
    Variables second = first;
  };
  const std::vector<Hostile> choices{
      {{{"UCX_RNDV_THRESH", "0"}}},
      {{{"NCCL_UCX_RNDV_THRESH", "0"}, {"NCCL_UCX_RNDV_SCHEME", "get_zcopy"}}},
      {{{"UCX_RNDV_THRESH", "inf"}, {"UCX_ZCOPY_THRESH", "0"}}, {}},
      {{{"UCX_TCP_TX_SEG_SIZE", "1k"}, {"UCX_TCP_RX_SEG_SIZE", "1k"}}},
      {{{"UCX_TCP_TX_SEG_SIZE", "16k"}, {"UCX_TCP_RX_SEG_SIZE", "2m"}},
       {{"UCX_TCP_TX_SEG_SIZE", "4k"}, {"UCX_TCP_RX_SEG_SIZE", "16k"}}},
      {{{"UCX_TCP_TX_SEG_SIZE", "8k"}}, {}},
      {{{"UCX_TCP_SNDBUF", "64k"}, {"UCX_TCP_RCVBUF", "256k"}}},
      {{{"UCX_TLS", "sm,self,tcp"}, {"UCX_MAX_EAGER_RAILS", "4"}, {"UCX_KEEPALIVE_INTERVAL", "1ms"}}},
      {{{"UCX_PROTO_ENABLE", "n"}}},
  };
  const size_t choice = GENERATE_COPY(range(size_t{0}, choices.size()));
  CAPTURE(choice, choices[choice].first[0].first);
  runRanks(2, {}, [&](Rank& rank) {
    rank.allowWarnings();  // that a setting is overruled
    setVariables(rank.index() == 0 ? choices[choice].first : choices[choice].second);
    Net net(rank);
    exchangeRandomTraffic(rank, net, mix(testSeed(), choice), 2, 40);
  });
}

}  // namespace nccl_ucx::test
