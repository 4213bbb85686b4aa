// Connection set-up, in each order that some NCCL release uses.
#include <algorithm>
#include <thread>

#include "support/harness.h"

namespace nccl_ucx::test {
namespace {

template <class Table>
const Table& rawTable(const Net& net) {
  return *static_cast<const Table*>(net.plugin().table());
}

}  // namespace

TEST_CASE("connect finishes before the peer accepts, and accept after the peer has gone silent") {
  runPair(
      {.table = GENERATE(from_range(tables()))},
      [](Rank& rank, Net& net) {
        Sender sender(net.connectTo(1));
        rank.signal(1);
        rank.await(1);
        sender.send({100}).wait();
      },
      [](Rank& rank, Net& net) {
        Listener listener = net.listenFor(0);
        rank.await(0);
        Receiver receiver(net.accept(listener));
        rank.signal(0);
        receiver.expect({100});
      });
}

TEST_CASE("what is sent before the peer accepts arrives") {
  runPair(
      {.table = GENERATE(from_range(tables()))},
      [](Rank& rank, Net& net) {
        Sender sender(net.connectTo(1));
        Request early = sender.send({100});
        pollFor(10ms, [&] { return early.poll(); });
        rank.signal(1);
        early.wait();
      },
      [](Rank& rank, Net& net) {
        Listener listener = net.listenFor(0);
        rank.await(0);
        Receiver(net.accept(listener)).expect({100});
      });
}

TEST_CASE("listen, connect and accept do not wait for a peer that is stopped") {
  runPair(
      {.table = GENERATE(from_range(tables()))},
      [](Rank& rank, Net& net) {
        const auto handle = rank.hear<Handle>(1);
        Handle retried = handle;
        rank.freeze(1);
        const Stopwatch watch;
        Listener unused = net.listen();
        void* comm = nullptr;
        for (int attempt = 0; attempt < 200; ++attempt) {
          EXPECT(net.tryAccept(unused) == nullptr);
          if (comm == nullptr) comm = net.tryConnect(retried);
        }
        EXPECT_OK(net.plugin().closeListen(unused.comm));
        EXPECT_LE(watch.elapsed(), scaled(2s));
        rank.thaw(1);
        waitUntil("connect", [&] { return comm != nullptr || (comm = net.tryConnect(retried)) != nullptr; });
        Sender(net.adopt(comm, handle)).send({100}).wait();
      },
      [](Rank&, Net& net) { Receiver(net.acceptFrom(0)).expect({100}); });
}

TEST_CASE("one thread connects to its own listener") {
  runNets(1, {.table = GENERATE(from_range(tables()))}, [](Rank&, Net& net) {
    const Plan plan = randomPlan(testSeed(), 8, cappedSize(kMiB), 2);
    for (int round = 0; round < 2; ++round) {
      Listener listener = net.listen();
      Handle retried = listener.handle;
      void* sendComm = nullptr;
      void* recvComm = nullptr;
      waitUntil("both ends", [&] {
        if (sendComm == nullptr) sendComm = net.tryConnect(retried);
        if (recvComm == nullptr) recvComm = net.tryAccept(listener);
        return sendComm != nullptr && recvComm != nullptr;
      });
      Sender sender(net.adopt(sendComm, listener.handle), plan.slots);
      Receiver receiver(net.adopt(recvComm, listener.handle), plan.slots);
      std::deque<Stream> streams{{sender, plan}, {receiver, plan}};
      finishAll(streams);
    }
  });
}

TEST_CASE("two ranks of one process are peers, though their communicator ids are equal") {
  runRanks(1, {.table = GENERATE(from_range(tables()))}, [](Rank& rank) {
    const Plan plan = steadyPlan(20, cappedSize(300 * kKiB));
    Net receiving(rank);
    Net sending(rank);
    Listener listener = receiving.listen();
    std::thread other([&, handle = listener.handle] {
      Sender sender(sending.connect(handle), plan.slots);
      Stream(sender, plan).finish();
    });
    Receiver receiver(receiving.accept(listener), plan.slots);
    Stream(receiver, plan).finish();
    other.join();
  });
}

TEST_CASE("many listeners exist before the first connect, and are served in any order or never") {
  runNets(2, {.table = GENERATE(from_range(tables()))}, [](Rank& rank, Net& net) {
    const int count = cappedCount(24);
    std::vector<Listener> listeners;
    std::vector<Handle> handles;
    for (int i = 0; i < count; ++i) {
      listeners.push_back(net.listenFor(rank.peer()));
      handles.push_back(rank.hear<Handle>(rank.peer()));
      Listener surplus = net.listen();
      EXPECT(net.tryAccept(surplus) == nullptr);
      EXPECT_OK(net.plugin().closeListen(surplus.comm));
    }
    // Both ranks connect before either accepts, and in opposite orders.
    if (rank.index() == 1) std::reverse(handles.begin(), handles.end());
    std::deque<Sender> senders;
    std::deque<Receiver> receivers;
    for (const Handle& handle : handles) senders.emplace_back(net.connect(handle));
    for (Listener& listener : listeners) receivers.emplace_back(net.accept(listener));

    const Plan plan = steadyPlan(3, 1000);
    std::deque<Stream> streams;
    for (Sender& sender : senders) streams.emplace_back(sender, plan);
    for (Receiver& receiver : receivers) streams.emplace_back(receiver, plan);
    finishAll(streams);
  });
}

// Before 2.27, NCCL races several handles for one shared comm, and both ends keep the first that is done.
TEST_CASE("accept returns only the connection that connect has returned") {
  runPair(
      {.table = tables().front()},
      [](Rank& rank, Net& net) {
        auto loser = rank.hear<Handle>(1);
        EXPECT(net.tryConnect(loser) == nullptr);
        Sender(net.connectTo(1)).send({100}).wait();
        rank.barrier();
      },
      [](Rank& rank, Net& net) {
        Listener loser = net.listenFor(0);
        Receiver(net.acceptFrom(0)).expect({100});
        EXPECT(!pollFor(scaled(50ms), [&] { return net.tryAccept(loser) != nullptr; }));
        EXPECT_OK(net.plugin().closeListen(loser.comm));
        rank.barrier();
      });
}

TEST_CASE("closing a connection leaves the others to that peer working") {
  runNets(2, {.table = GENERATE(from_range(tables()))}, [](Rank& rank, Net& net) {
    std::deque<Duplex> links;
    for (int i = 0; i < 6; ++i) links.emplace_back(net, rank.peer());
    while (!links.empty()) {
      for (Duplex& link : links) link.exchange(steadyPlan(2, 1000));
      links.pop_front();
    }
    Duplex(net, rank.peer()).exchange(steadyPlan(2, 1000));
  });
}

TEST_CASE("listen writes the whole handle and no more") {
  runNets(1, {.table = GENERATE(from_range(tables()))}, [](Rank&, Net& net) {
    std::array<std::byte, 2 * NCCL_NET_HANDLE_MAXSIZE> memory{};
    fillCanary(memory);
    const std::byte junk = memory[0];
    void* listener = nullptr;
    EXPECT_OK(net.plugin().listen(net.context(), net.device(), memory.data(), &listener));
    expectCanary(Bytes(memory).subspan(NCCL_NET_HANDLE_MAXSIZE));
    const Bytes handle = Bytes(memory).first(NCCL_NET_HANDLE_MAXSIZE);
    EXPECT(std::search_n(handle.begin(), handle.end(), 4, junk) == handle.end());
    EXPECT_OK(net.plugin().closeListen(listener));
  });
}

TEST_CASE("the bootstrap ring's null device handles, profiler handles and sizes are accepted") {
  runNets(2, {.table = GENERATE(from_range(tables()))}, [](Rank& rank, Net& net) {
    const Plugin& plugin = net.plugin();
    const int version = rank.table();
    Listener listener = net.listenFor(rank.peer());
    auto handle = rank.hear<Handle>(rank.peer());
    void* sendComm = nullptr;
    void* recvComm = nullptr;
    waitUntil("connect", [&] {
      const int device = net.device();
      if (version >= 11) {
        EXPECT_OK(rawTable<ncclNet_v11_t>(net).connect(net.context(), device, &handle, &sendComm, nullptr));
      } else if (version == 10) {
        EXPECT_OK(rawTable<ncclNet_v10_t>(net).connect(device, nullptr, &handle, &sendComm, nullptr));
      } else if (version >= 7) {
        EXPECT_OK(rawTable<ncclNet_v7_t>(net).connect(device, &handle, &sendComm, nullptr));
      } else {
        sendComm = net.tryConnect(handle);
      }
      return sendComm != nullptr;
    });
    waitUntil("accept", [&] {
      EXPECT_OK(version >= 7 ? rawTable<ncclNet_v7_t>(net).accept(listener.comm, &recvComm, nullptr)
                             : plugin.accept(listener.comm, &recvComm));
      return recvComm != nullptr;
    });

    // One buffer is registered on both comms, and the listener is closed last.
    size_t size = 100;
    const Buffer buffer(2 * size);
    void* sendMemory = nullptr;
    void* recvMemory = nullptr;
    EXPECT_OK(plugin.regMr(sendComm, buffer.data(), buffer.size(), NCCL_PTR_HOST, &sendMemory));
    EXPECT_OK(plugin.regMr(recvComm, buffer.data(), buffer.size(), NCCL_PTR_HOST, &recvMemory));
    for (int step = 0; step < 3; ++step) {
      fillPattern(buffer.bytes().first(size), mix(step, rank.index()));
      void* target = buffer.data() + size;
      std::array<void*, 2> requests{};
      EXPECT_OK(plugin.isend(sendComm, buffer.data(), size, step, sendMemory, requests.data()));
      EXPECT_OK(version >= 10 ? rawTable<ncclNet_v10_t>(net).irecv(recvComm, 1, &target, &size, &step,
                                                                   &recvMemory, nullptr, &requests[1])
                              : plugin.irecv(recvComm, 1, &target, &size, &step, &recvMemory, &requests[1]));
      for (void* request : requests) {
        int done = 0;
        waitUntil("a request", [&] { return EXPECT_OK(plugin.test(request, &done, nullptr)), done != 0; });
      }
      expectPattern(buffer.bytes().last(size), mix(step, rank.peer()));
    }
    EXPECT_OK(plugin.deregMr(sendComm, sendMemory));
    EXPECT_OK(plugin.deregMr(recvComm, recvMemory));
    EXPECT_OK(plugin.closeSend(sendComm));
    EXPECT_OK(plugin.closeRecv(recvComm));
    EXPECT_OK(plugin.closeListen(listener.comm));
  });
}

TEST_CASE("a device that does not exist is refused, with a warning and a null output") {
  runNets(1, {.table = GENERATE(from_range(tables()))}, [](Rank& rank, Net& net) {
    Listener listener = net.listen();
    for (const int device : {-1, net.deviceCount(), 1 << 30}) {
      ncclNetProperties_v12_t properties{};
      EXPECT_EQ(net.plugin().getProperties(device, &properties), ncclInvalidArgument);
      rank.expectWarning({show(device)});
      Handle handle{};
      void* comm = kStalePointer;
      EXPECT_EQ(net.plugin().listen(net.context(), device, handle.data(), &comm), ncclInvalidArgument);
      EXPECT(comm == nullptr);
      rank.expectWarning({show(device)});
      net.useDevice(device);
      EXPECT_EQ(net.connectFailure(listener.handle), ncclInvalidArgument);
      rank.expectWarning({show(device)});
    }
    EXPECT_OK(net.plugin().closeListen(listener.comm));
  });
}

TEST_CASE("traffic takes the device that NCCL asked for, and the two ends may differ", "[tcp][netns]") {
  runRanks(2, {.environment = kUncompressed}, [](Rank& rank) {
    joinByRails(rank, 2);
    Net net(rank);
    const Plan plan = steadyPlan(8, 256 * kKiB);
    for (const int rail : {1, 0}) {
      const int64_t usedBefore = bytesReceivedOn(rail);
      const int64_t idleBefore = bytesReceivedOn(1 - rail);
      net.useDevice(rail);
      Duplex(net, rank.peer(), plan.slots).exchange(plan);
      EXPECT_LE(int64_t{2 * kMiB}, bytesReceivedOn(rail) - usedBefore);
      EXPECT_LE(bytesReceivedOn(1 - rail) - idleBefore, int64_t{64 * kKiB});
      rank.barrier();
    }
    // The rails are subnets of their own, so each direction takes its sender's.
    net.useDevice(rank.index());
    const int64_t before = bytesReceivedOn(rank.peer());
    rank.barrier();
    Duplex(net, rank.peer(), plan.slots).exchange(plan);
    EXPECT_LE(int64_t{2 * kMiB}, bytesReceivedOn(rank.peer()) - before);
    rank.barrier();
  });
}

TEST_CASE("IPv6 carries the handshake and the data", "[tcp][netns]") {
  const bool alsoIpv4 = GENERATE(false, true);
  CAPTURE(alsoIpv4);
  runRanks(2, {}, [&](Rank& rank) {
    joinByRails(rank);
    runShell("ip address add 2001:db8::" + show(rank.index() + 1) + "/64 dev rail0 nodad");
    if (alsoIpv4) {
      setVariables({{"NCCL_SOCKET_FAMILY", "AF_INET6"}});
    } else {
      runShell("ip -4 address flush dev rail0");
    }
    rank.barrier();
    Net net(rank);
    const Plan plan = randomPlan(testSeed(), 20, kMiB);
    Duplex link(net, rank.peer(), plan.slots);
    link.exchange(plan);
    EXPECT_EQ(runShell("ss -4 -Htn state established"), "");
    EXPECT(containsAll(runShell("ss -6 -Htn state established"), {"2001:db8::"}));
    rank.barrier();
  });
}

}  // namespace nccl_ucx::test
