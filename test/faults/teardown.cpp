// Teardown in every order that NCCL can leave it in, and what it gives back.
#include <dlfcn.h>

#include <thread>

#include "support/harness.h"

namespace nccl_ucx::test {
namespace {

struct Holdings {
  int descriptors = openDescriptors();
  int threads = runningThreads();
  int64_t heap = heapBytes();
};

// Some things are given back in the background.
void expectNoGrowth(const Holdings& before, int64_t heapSlack) {
  pollFor(scaled(2s), [&] {
    const Holdings now;
    return now.descriptors <= before.descriptors && now.threads <= before.threads &&
           now.heap <= before.heap + heapSlack;
  });
  const Holdings after;
  EXPECT_LE(after.descriptors, before.descriptors);
  EXPECT_LE(after.threads, before.threads);
  EXPECT_LE(after.heap - before.heap, heapSlack);
}

// The first cycles fill pools, and malloc's caches for each thread, which count as in use. A leak of 32 bytes
// a cycle in 1,000 would pass the slack.
void expectCyclesLeakNothing(int cycles, const std::function<void()>& cycle) {
  for (int i = 0; i < cappedCount(cycles / 2); ++i) cycle();
  sleepFor(scaled(50ms));
  const Holdings before;
  for (int i = 0; i < cappedCount(cycles); ++i) cycle();
  expectNoGrowth(before, 30 * kKiB);
}

// LeakSanitizer checks only once. At an exit it would miss that UCX's own mappings point to open endpoints.
void checkForLeaksNow() {
  if (void* check = dlsym(RTLD_DEFAULT, "__lsan_do_leak_check")) reinterpret_cast<void (*)()>(check)();
}

}  // namespace

TEST_CASE("null comms and handles are harmless") {
  runNets(2, {.table = GENERATE(from_range(tables()))}, [](Rank& rank, Net& net) {
    Duplex link(net, rank.peer());
    EXPECT_OK(net.plugin().closeSend(nullptr));
    EXPECT_OK(net.plugin().closeRecv(nullptr));
    EXPECT_OK(net.plugin().closeListen(nullptr));
    EXPECT_OK(net.plugin().deregMr(nullptr, nullptr));
    EXPECT_OK(net.plugin().deregMr(link.sender.raw(), nullptr));
    EXPECT_OK(net.plugin().finalize(nullptr));
    link.exchange(steadyPlan(2, 100));
  });
}

TEST_CASE("finalize after a failed init harms no other communicator") {
  runRanks(2, {.table = GENERATE(from_range(endTables()))}, [](Rank& rank) {
    setVariables({{"NCCL_NET_UCX_FLOWS", "many"}});
    const auto plugin = loadPlugin(rank.table());
    void* context = nullptr;
    EXPECT_EQ(plugin->init(&context, captureLine), ncclInvalidUsage);
    rank.expectWarning({"many"});
    setVariables({{"NCCL_NET_UCX_FLOWS", ""}});
    Net net(rank);
    Duplex link(net, rank.peer());
    EXPECT_OK(plugin->finalize(context));
    link.exchange(steadyPlan(2, 100));
  });
}

TEST_CASE("comms work on after finalize") {
  runNets(2, {.table = GENERATE(from_range(endTables()))}, [](Rank& rank, Net& net) {
    const Plan plan = randomPlan(testSeed(), 10, cappedSize(kMiB));
    Duplex link(net, rank.peer(), plan.slots);
    net.finalize();
    link.exchange(plan);
  });
}

TEST_CASE("finalize reaps abandoned connects and listeners that were never closed") {
  runRanks(2, {.table = Plugin::kNewestVersion}, [](Rank& rank) {
    rank.allowWarnings();
    int attempts = 0;
    expectCyclesLeakNothing(40, [&] {
      Net net(rank);
      net.listen();
      net.listenFor(rank.peer());
      // NCCL frees its copy of the handle when it gives up. It closes a comm, if it got one.
      const auto handle = std::make_unique<Handle>(rank.hear<Handle>(rank.peer()));
      void* comm = nullptr;
      for (int left = 1 + attempts++ % 4 * 3; left > 0 && comm == nullptr; --left) {
        comm = net.tryConnect(*handle);
        std::this_thread::yield();
      }
      rank.barrier();
      EXPECT_OK(net.plugin().closeSend(comm));
    });
  });
}

TEST_CASE("finalizing during a connect to a slow peer harms no other connection to it") {
  runNets(2, {.table = Plugin::kNewestVersion}, [](Rank& rank, Net& net) {
    const Plan plan = steadyPlan(8, cappedSize(256 * kKiB));
    Net leaving(rank);
    Duplex ofOther(net, rank.peer(), plan.slots);
    Duplex ofSame(leaving, rank.peer(), plan.slots);
    std::deque<Stream> streams{
        {ofOther.sender, plan}, {ofOther.receiver, plan}, {ofSame.sender, plan}, {ofSame.receiver, plan}};
    if (rank.index() == 1) {
      leaving.listenFor(0);
      Receiver(net.acceptFrom(0)).expect({100});
    } else {
      auto abandoned = rank.hear<Handle>(1);
      const auto handle = rank.hear<Handle>(1);
      Handle retried = handle;
      rank.freeze(1);
      EXPECT(!pollFor(100ms, [&] {
        return leaving.tryConnect(abandoned) != nullptr || net.tryConnect(retried) != nullptr;
      }));
      leaving.finalize();
      // Longer than the plugin waits for a peer that does not answer.
      EXPECT(!pollFor(1600ms, [&] { return streams[0].advance(), net.tryConnect(retried) != nullptr; }));
      rank.thaw(1);
      void* comm = nullptr;
      waitUntil("connect", [&] { return (comm = net.tryConnect(retried)) != nullptr; });
      Sender(net.adopt(comm, handle)).send({100}).wait();
    }
    finishAll(streams);
    leaving.finalize();
    rank.barrier();
    ofSame.exchange(plan);
  });
}

TEST_CASE("a process may exit with no teardown, while a thread is inside the plugin") {
  const Plan plan = steadyPlan(100000, 32 * kKiB);
  runRanks(2, {.table = GENERATE(from_range(endTables()))}, [&](Rank& rank) {
    checkForLeaksNow();
    Net net(rank);
    Duplex link(net, rank.peer(), plan.slots);
    net.listen();
    rank.barrier();
    if (rank.index() == 0) {
      std::thread([&] { Stream(link.sender, plan).finish(); }).detach();
      rank.await(1);
      std::exit(0);
    }
    Stream stream(link.receiver, plan);
    waitUntil("traffic", [&] { return stream.advance() || stream.completed() > 10; });
    rank.signal(0);
    EXPECT_EQ(stream.outcome(), ncclRemoteError);
    rank.expectWarning({show(rank.pid(0))});
    std::exit(0);
  });
}

// Python frees a communicator that late.
TEST_CASE("a destructor that runs after the plugin's and UCX's can still close everything") {
  const bool isBusy = GENERATE(false, true);
  CAPTURE(isBusy);
  runRanks(2, {.table = GENERATE(from_range(endTables()))}, [&](Rank& rank) {
    checkForLeaksNow();
    rank.allowWarnings();
    static Net* net = new Net(rank);
    static Duplex* link = new Duplex(*net, rank.peer(), {1, kMiB});
    static Rank* exiting = &rank;
    link->exchange(steadyPlan(2, kMiB, 1));
    if (rank.index() == 1) {
      rank.await(0);
      _exit(0);
    }
    link->sender.send({100}).poll();
    if (isBusy) link->receiver.receive({kMiB});
    *static_cast<void (**)()>(dlsym(dlopen(LATE_LIBRARY, RTLD_NOW), "lastWords")) = [] {
      delete link;
      net->finalize();
      exiting->signal(1);
    };
    std::exit(0);
  });
}

TEST_CASE("1,000 connect and close cycles leak nothing") {
  const bool anotherStaysOpen = GENERATE(false, true);
  CAPTURE(anotherStaysOpen);
  runNets(2, {.table = anotherStaysOpen ? tables().front() : tables().back(), .deadline = 240s},
          [&](Rank& rank, Net& net) {
            const Plan plan = steadyPlan(2, 1000);
            std::optional<Duplex> another;
            if (anotherStaysOpen) another.emplace(net, rank.peer());
            expectCyclesLeakNothing(1000, [&] { Duplex(net, rank.peer()).exchange(plan); });
            rank.barrier();
          });
}

TEST_CASE("100 cycles of load, init, finalize and unload leak nothing") {
  runRanks(2, {.table = GENERATE(from_range(endTables()))}, [](Rank& rank) {
    const Plan plan = steadyPlan(2, 1000);
    expectCyclesLeakNothing(100, [&] {
      Net net(rank);
      Duplex(net, rank.peer()).exchange(plan);
    });
    rank.barrier();
  });
}

}  // namespace nccl_ucx::test
