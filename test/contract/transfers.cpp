// isend, irecv and test, one rule at a time. The harness checks every byte and every size besides.
#include <algorithm>

#include "support/harness.h"

namespace nccl_ucx::test {
namespace {

// Sizes on both sides of each boundary that a transport is likely to have.
Plan boundaryPlan(size_t largest) {
  Plan plan{.sends = {}, .groups = {}, .depth = 2, .slots = {2, largest + 3}};
  for (size_t power = 1; power <= largest; power *= 2) {
    for (const size_t size : {power - 1, power, power + 1}) {
      plan.sends.push_back({size});
      plan.groups.push_back({{{size + size % 3}}, {static_cast<int>(size)}});
    }
  }
  return plan;
}

void runOneWay(const JobOptions& options, const Plan& plan) {
  runPair(
      options,
      [&](Rank&, Net& net) {
        Sender sender(net.connectTo(1), plan.slots);
        Stream(sender, plan).finish();
      },
      [&](Rank&, Net& net) {
        Receiver receiver(net.acceptFrom(0), plan.slots);
        Stream(receiver, plan).finish();
      });
}

}  // namespace

TEST_CASE("messages of every size from 0 arrive whole, and test gives their true sizes") {
  runOneWay({.table = GENERATE(from_range(tables()))}, boundaryPlan(cappedSize(4 * kMiB)));
}

TEST_CASE("a message of 1 GiB arrives whole") {
  runOneWay({}, steadyPlan(1, cappedSize(kGiB), 1));
}

TEST_CASE("an empty message needs no address and no memory handle, and takes up a receive") {
  runPair(
      {.table = GENERATE(from_range(tables()))},
      [](Rank&, Net& net) {
        Sender sender(net.connectTo(1));
        for (int i = 0; i < 2; ++i) {
          void* request = kStalePointer;
          EXPECT_OK(net.plugin().isend(sender.raw(), nullptr, 0, 5, nullptr, &request));
          EXPECT_EQ(waitForRawRequest(net.plugin(), request), 0);
        }
        sender.send({100}).wait();
      },
      [](Rank&, Net& net) {
        Receiver receiver(net.acceptFrom(0));
        void* nothing = nullptr;
        size_t size = 0;
        int tag = 5;
        void* request = kStalePointer;
        EXPECT_OK(net.plugin().irecv(receiver.raw(), 1, &nothing, &size, &tag, &nothing, &request));
        EXPECT_EQ(waitForRawRequest(net.plugin(), request), 0);
        EXPECT_EQ(receiver.receive({1000, tag}).wait(), std::vector{0});
        receiver.expect({100});
      });
}

TEST_CASE("a grouped receive fills by tag in any order, and completes only when all has come") {
  const size_t large = cappedSize(600 * kKiB);
  const Slots slots{2 * size_t{kMaxGroup}, large};
  runPair(
      {.table = GENERATE(from_range(tables()))},
      [&](Rank& rank, Net& net) {
        Sender sender(net.connectTo(1), slots);
        // Each send completes though the rest of its group is missing.
        for (const Message message :
             {Message{7, 9}, {large, 6}, {0, 5}, {40, 4}, {30, 3}, {large, 3}, {20, 2}}) {
          sender.send(message).wait();
        }
        sender.send({11, 1}).wait();
        sender.send({12, 1}).wait();
        rank.signal(1);
        rank.await(1);
        sender.send({1, 0}).wait();
      },
      [&](Rank& rank, Net& net) {
        Receiver receiver(net.acceptFrom(0), slots);
        std::vector<Message> group;
        for (const int tag : {0, 1, 2, 3, 4, 3, 5, 6}) group.push_back({large, tag});
        Request first = receiver.receiveGroup(group);
        Request second = receiver.receiveGroup({{100, 1}, {100, 9}});
        EXPECT_EQ(second.wait(), std::vector{12, 7});
        rank.await(0);
        EXPECT(!pollFor(5ms, [&] { return first.poll(); }));
        rank.signal(0);
        EXPECT_EQ(first.wait(), std::vector<int>{1, 11, 20, 30, 40, int(large), 0, int(large)});
      });
}

TEST_CASE("32 receives of 8 buffers and 256 sends are in flight at once, whichever is posted first") {
  const Slots slots{kMaxSends, 9000};
  const auto sizeOf = [](int index) { return size_t(index) * 35; };
  runPair(
      {.table = GENERATE(from_range(tables()))},
      [&](Rank& rank, Net& net) {
        Sender sender(net.connectTo(1), slots);
        for (const bool sendsFirst : {true, false}) {
          if (!sendsFirst) rank.await(1);
          std::deque<Request> requests;
          for (int i = 0; i < kMaxSends; ++i) {
            requests.push_back(sender.trySend({sizeOf(i), i / kMaxReceives}).value());
          }
          if (sendsFirst) rank.signal(1);
          std::for_each(requests.rbegin(), requests.rend(), [](Request& request) { request.wait(); });
        }
      },
      [&](Rank& rank, Net& net) {
        Receiver receiver(net.acceptFrom(0), slots);
        std::vector<Message> group(kMaxGroup);
        for (int tag = 0; tag < kMaxGroup; ++tag) group[tag] = {slots.bytes, tag};
        for (const bool sendsFirst : {true, false}) {
          if (sendsFirst) rank.await(0);
          std::deque<Request> requests;
          for (int i = 0; i < kMaxReceives; ++i) requests.push_back(receiver.tryReceive(group).value());
          if (!sendsFirst) rank.signal(0);
          for (int i = 0; i < kMaxReceives; ++i) {
            const std::vector<int> sizes = requests[i].wait();
            for (int tag = 0; tag < kMaxGroup; ++tag)
              EXPECT_EQ(size_t(sizes[tag]), sizeOf(tag * kMaxReceives + i));
          }
        }
      });
}

TEST_CASE("a request beyond those depths is put off, not refused or lost") {
  runNets(2, {.table = GENERATE(from_range(tables()))}, [](Rank& rank, Net& net) {
    const Plan plan = steadyPlan(kMaxSends + 60, 16, kMaxSends + 20);
    Duplex(net, rank.peer(), plan.slots).exchange(plan);
  });
}

TEST_CASE("a send larger than its receive is invalid usage, and writes nothing past the buffer") {
  const int table = GENERATE(from_range(tables()));
  const size_t large = cappedSize(3 * kMiB);
  const std::vector<std::pair<size_t, size_t>> overruns{
      {1001, 1000}, {77, 0}, {large, 500}, {large, large - 1}};
  runRanks(2, {.table = table}, [&](Rank& rank) {
    rank.allowWarnings();
    for (const auto& [sent, room] : overruns) {
      Net net(rank);
      Duplex link(net, rank.peer(), {2, large});
      const ncclResult_t mine = rank.index() == 0 ? link.sender.send({sent}).outcome()
                                                  : link.receiver.receiveGroup({{room}}).outcome();
      rank.tell(rank.peer(), mine);
      const auto theirs = rank.hear<ncclResult_t>(rank.peer());
      if (rank.index() == 1) EXPECT_EQ(mine, ncclInvalidUsage);
      if (rank.index() == 1) EXPECT(theirs == ncclSuccess || theirs == ncclInvalidUsage);
      if (mine != ncclSuccess) EXPECT(!logged(NCCL_LOG_WARN, {" " + show(sent), " " + show(room)}).empty());
    }
  });
}

TEST_CASE("either side may stop calling once its own request is done") {
  const std::vector<size_t> sizes{0, 8, 40 * kKiB, cappedSize(8 * kMiB)};
  runNets(2, {.table = GENERATE(from_range(tables()))}, [&](Rank& rank, Net& net) {
    Duplex link(net, rank.peer(), {1, sizes.back()});
    for (const size_t size : sizes) {
      for (const int late : {0, 1}) {
        Request request = rank.index() == 0 ? link.sender.send({size}) : link.receiver.receive({size});
        // The late side has posted, and makes no other call until its peer is done.
        if (rank.index() == late) rank.await(rank.peer());
        request.wait();
        if (rank.index() != late) rank.signal(late);
        rank.barrier();
      }
    }
  });
}

TEST_CASE("a receive flagged as needing no completion still completes only on arrival") {
  runPair(
      {.table = GENERATE(from_range(tables()))},
      [](Rank& rank, Net& net) {
        Sender sender(net.connectTo(1));
        rank.await(1);
        sender.send({64}).wait();
      },
      [](Rank& rank, Net& net) {
        const Plugin& plugin = net.plugin();
        Receiver receiver(net.acceptFrom(0));
        void* data = receiver.buffer().data();
        void* memory = receiver.registration();
        size_t room = 128;
        int tag = 0;
        void* request = reinterpret_cast<void*>(NCCL_NET_OPTIONAL_RECV_COMPLETION);
        EXPECT_OK(plugin.irecv(receiver.raw(), 1, &data, &room, &tag, &memory, &request));
        int done = 0;
        EXPECT(!pollFor(5ms, [&] { return EXPECT_OK(plugin.test(request, &done, nullptr)), done != 0; }));
        rank.signal(0);
        int size = waitForRawRequest(plugin, request);
        EXPECT_EQ(size, 64);

        // Host memory needs no flush.
        void* flush = kStalePointer;
        EXPECT_OK(plugin.iflush(receiver.raw(), 1, &data, &size, &memory, &flush));
        EXPECT(flush == nullptr);
      });
}

TEST_CASE("ranges may overlap and come and go beside a transfer in flight") {
  runNets(2, {.table = GENERATE(from_range(tables()))}, [](Rank& rank, Net& net) {
    const Plugin& plugin = net.plugin();
    const size_t size = cappedSize(kMiB);
    Duplex link(net, rank.peer(), {1, size});
    EXPECT(link.sender.registration() != nullptr && link.receiver.registration() != nullptr);
    Request receive = link.receiver.receive({size});
    const Bytes inUse = link.receiver.buffer().bytes();
    for (int round = 0; round < 4; ++round) {
      const Buffer reused(size);  // likely at the same address each time
      for (const Bytes range : {reused.bytes(), reused.bytes().subspan(3, 1), inUse, inUse.subspan(100, 9)}) {
        for (void* comm : {link.sender.raw(), link.receiver.raw()}) {
          void* memory = nullptr;
          EXPECT_OK(plugin.regMr(comm, range.data(), range.size(), NCCL_PTR_HOST, &memory));
          EXPECT(memory != nullptr);
          EXPECT_OK(plugin.deregMr(comm, memory));
        }
      }
    }
    rank.barrier();
    link.sender.send({size}).wait();
    receive.wait();
  });
}

TEST_CASE("a bad argument is refused with a warning, and the connection carries on") {
  runNets(2, {.table = GENERATE(from_range(tables()))}, [](Rank& rank, Net& net) {
    const Plugin& plugin = net.plugin();
    Duplex link(net, rank.peer());
    void* output = kStalePointer;
    const auto expectRefusal = [&](ncclResult_t result, Where where = {}) {
      if (result != ncclInvalidArgument || output != nullptr)
        fail("not refused, or an output is left", where);
      rank.expectWarning({"NET/UCX: "}, where);
      output = kStalePointer;
    };
    constexpr int kTooMany = kMaxGroup + 1;
    std::vector<void*> data(kTooMany, link.receiver.buffer().data());
    std::vector<void*> memory(kTooMany, link.receiver.registration());
    std::vector<size_t> sizes(kTooMany, 1);
    std::vector<int> tags(kTooMany);
    for (const int count : {-1, 0, kTooMany}) {
      expectRefusal(plugin.irecv(link.receiver.raw(), count, data.data(), sizes.data(), tags.data(),
                                 memory.data(), &output));
    }
    expectRefusal(plugin.irecv(nullptr, 1, data.data(), sizes.data(), tags.data(), memory.data(), &output));
    expectRefusal(plugin.isend(nullptr, data[0], 1, 0, memory[0], &output));
    expectRefusal(plugin.accept(nullptr, &output));
    expectRefusal(plugin.regMr(link.sender.raw(), data[0], 1, 64, &output));
    if (rank.table() >= 9) {  // its true size would not fit the `int` that test reports
      expectRefusal(plugin.isend(link.sender.raw(), link.sender.buffer().data(), 4 * kGiB, 0,
                                 link.sender.registration(), &output));
    }
    link.exchange(steadyPlan(2, 100));
  });
}

TEST_CASE("a TCP device refuses GPU memory and says so", "[tcp]") {
  runNets(2, {.table = GENERATE(from_range(endTables()))}, [](Rank& rank, Net& net) {
    Duplex link(net, rank.peer());
    const Buffer buffer(kMiB);
    void* memory = kStalePointer;
    EXPECT(net.plugin().regMr(link.sender.raw(), buffer.data(), kMiB, NCCL_PTR_CUDA, &memory) != ncclSuccess);
    EXPECT(memory == nullptr);
    rank.expectWarning({show(kMiB)});
    link.exchange(steadyPlan(2, 100));
  });
}

}  // namespace nccl_ucx::test
