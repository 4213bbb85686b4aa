// The send credits of an interface, and on DC its queue pairs, which all its peers share. Rank 0 is the hub,
// on mlx5_0. Rank 1 holds its healthy peers, and rank 2 those on mlx5_2, whose link fails.
#include "mlx5/card.h"

namespace nccl_ucx::test {
namespace {

// A connection each way, on which the hub's receives are what costs it credits.
using Links = std::deque<Duplex>;
constexpr Slots kDeep{kMaxReceives, 4 * kKiB};

void exchangeOnAll(Links& links) {
  const Plan plan = steadyPlan(2, kDeep.bytes);
  std::deque<Stream> streams;
  for (Duplex& link : links) {
    streams.emplace_back(link.sender, plan);
    streams.emplace_back(link.receiver, plan);
  }
  finishAll(streams);
}

// Clear-to-sends hold their credits until one of them asks for a completion, and these peers then fall idle.
void sendToHubOneByOne(Rank& rank, Links& links, int messages) {
  const Plan plan = steadyPlan(messages, 100, 1);
  std::deque<Stream> streams;
  for (Duplex& link : links)
    rank.index() == 0 ? streams.emplace_back(link.receiver, plan) : streams.emplace_back(link.sender, plan);
  finishAll(streams);
}

// `each` links between the hub's communicator and each of so many new ones in rank `owner`.
void addPeers(Links& links, Rank& rank, Communicators& own, Net& hub, int owner, int peers, int each = 1,
              Slots slots = kDeep) {
  for (int peer = 0; peer < peers && (rank.index() == 0 || rank.index() == owner); ++peer) {
    Net& net = rank.index() == 0 ? hub : own.add();
    for (int i = 0; i < each; ++i) links.emplace_back(net, owner - rank.index(), slots);
  }
}

// Returns the credits that these receives take while the link holds up their clear-to-sends.
int postEveryReceive(Links& links, std::deque<Request>& requests) {
  for (Duplex& link : links) {
    for (int i = 0; i < kMaxReceives; ++i) requests.emplace_back(link.receiver.receive({kDeep.bytes})).poll();
  }
  pollFor(100ms, [&] { return requests.front().poll(); });
  return connectx::waitingBlocksOf(0);
}

void fillEveryReceive(Rank& rank, Links& links, std::deque<Request>& requests) {
  const Plan plan = steadyPlan(kMaxReceives, kDeep.bytes);
  std::deque<Stream> streams;
  for (Duplex& link : links) {
    if (rank.index() != 0) streams.emplace_back(link.sender, plan);
  }
  finishAll(streams);
  for (; !requests.empty(); requests.pop_front()) requests.front().wait();
}

}  // namespace

TEST_CASE("in an all-to-all with 128 peers, one that is unreachable holds up neither messages nor a close",
          "[128]") {
  runOnCard(3, {{"NCCL_IB_HCA", "mlx5_0,mlx5_1,mlx5_2"}}, [](Rank& rank) {
    Communicators own(rank, rank.index());
    Net& hub = own.add();
    Links healthy;
    Links lost;
    addPeers(healthy, rank, own, hub, 1, 127);
    addPeers(lost, rank, own, hub, 2, 1, 8);
    exchangeOnAll(healthy);
    exchangeOnAll(lost);
    sendToHubOneByOne(rank, healthy, 40);
    rank.barrier();

    std::deque<Request> stuck;
    if (rank.index() == 0) {
      setLink(2, Link::Cut);
      postEveryReceive(lost, stuck);
    }
    rank.barrier();
    const Stopwatch watch;
    if (!healthy.empty()) healthy.front().exchange(steadyPlan(2, kDeep.bytes));
    if (!healthy.empty()) healthy.pop_front();
    EXPECT_LE(watch.elapsed(), scaled(2s));
    exchangeOnAll(healthy);
    healthy.clear();
    rank.barrier();
    if (rank.index() == 0) rank.kill(2);
    if (rank.index() == 2) rank.waitToBeKilled();
    rank.allowWarnings();
  });
}

// With no credit left, UCX refuses to cancel an endpoint. A small pool, and rare completions, get there
// sooner.
TEST_CASE("peers that end while the interface has no credit give theirs back") {
  runOnCard(3, {{"NCCL_UCX_RC_TX_CQ_LEN", "1024"}, {"NCCL_UCX_RC_TX_CQ_MODERATION", "64"}}, [](Rank& rank) {
    rank.allowWarnings();
    Communicators own(rank, rank.index());
    Net& hub = own.add();
    const Listener keepsTheWorker = hub.listen();
    // Runs `meanwhile` in the hub when it is out of credits, and returns how many it had.
    const auto exhaust = [&](const std::function<void()>& meanwhile) {
      Links greedy;
      addPeers(greedy, rank, own, hub, 2, 5, 8);
      std::deque<Request> requests;
      int credits = 0;
      if (rank.index() == 0) {
        setLink(2, Link::Paused);
        credits = postEveryReceive(greedy, requests);
        meanwhile();
        setLink(2, Link::Up);
        rank.signal(2);
      }
      if (rank.index() == 2) rank.await(0);
      fillEveryReceive(rank, greedy, requests);
      return credits;
    };
    const int before = exhaust([] {});

    Links idle;
    addPeers(idle, rank, own, hub, 1, 7);
    sendToHubOneByOne(rank, idle, 50);
    if (rank.index() == 1) rank.waitToBeKilled();
    exhaust([&] {
      rank.kill(1);
      idle.clear();
      sleepFor(300ms);  // for the progress thread, which may be the one to drop the endpoints
    });
    // On a busy machine they come back later, but lost ones never do.
    int after = 0;
    for (int look = 0; look < 3; ++look) {
      sleepFor(look * 700ms);
      after = std::max(after, exhaust([] {}));
    }
    if (rank.index() == 0) EXPECT_LE(800, before);
    EXPECT_LE(before - 150, after);
    EXPECT_OK(hub.plugin().closeListen(keepsTheWorker.comm));
  });
}

TEST_CASE("an abort while the interface has no credit stops the peer's writes all the same") {
  runOnCard(3, {{"NCCL_UCX_RC_TX_CQ_LEN", "256"}}, [](Rank& rank) {
    rank.allowWarnings();
    Communicators own(rank, rank.index());
    Net& hub = own.add();
    Links greedy;
    Links aborted;
    addPeers(greedy, rank, own, hub, 2, 1, 12);
    addPeers(aborted, rank, own, hub, 1, 1);
    std::deque<Request> requests;
    if (rank.index() == 1) {
      rank.await(0);
      sleepFor(50ms);
      setLink(1, Link::Paused);
      Request send = aborted.front().sender.send({kDeep.bytes});
      waitUntil("the put to be posted", [&] { return send.poll(), connectx::waitingBlocksOf(1) > 0; });
      rank.signal(0);
      rank.waitToBeKilled();
    }
    if (rank.index() == 0) {
      Receiver& receiver = aborted.front().receiver;
      // Another registration of the range keeps its key alive.
      void* kept = nullptr;
      EXPECT_OK(hub.plugin().regMr(greedy.front().receiver.raw(), receiver.buffer().data(),
                                   receiver.buffer().size(), NCCL_PTR_HOST, &kept));
      receiver.receive({kDeep.bytes}).poll();
      rank.signal(1);
      rank.await(1);
      rank.freeze(1);
      setLink(2, Link::Paused);
      postEveryReceive(greedy, requests);
      receiver.deregister();
      receiver.buffer().seal();
      setLink(1, Link::Up);
      sleepFor(100ms);
      setLink(2, Link::Up);
      rank.signal(2);
      fillEveryReceive(rank, greedy, requests);
      receiver.buffer().expectUntouched();
      EXPECT_OK(hub.plugin().deregMr(greedy.front().receiver.raw(), kept));
      rank.kill(1);
    } else {
      rank.await(0);
      fillEveryReceive(rank, greedy, requests);
    }
  });
}

TEST_CASE("on DC, peers that keep every queue pair busy give way to one that waits") {
  const Variables environment{
      {"NCCL_UCX_TLS", "dc"}, {"NCCL_UCX_DC_NUM_DCI", "2"}, {"NCCL_NET_UCX_FLOWS", "1"}};
  runOnCard(3, environment, [](Rank& rank) {
    constexpr int kEach = 8;
    const Plan plan = steadyPlan(kMaxReceives, 64 * kKiB, kMaxReceives);
    Communicators own(rank, rank.index());
    Net& hub = own.add();
    Links quiet;
    Links busy;
    addPeers(quiet, rank, own, hub, 1, 1);
    addPeers(busy, rank, own, hub, 2, 2, kEach, plan.slots);
    exchangeOnAll(quiet);
    exchangeOnAll(busy);
    std::deque<Stream> streams;
    for (Duplex& link : busy)
      rank.index() == 0 ? streams.emplace_back(link.sender, plan) : streams.emplace_back(link.receiver, plan);
    const auto advance = [&] {
      size_t completed = 0;
      for (Stream& stream : streams) completed += (stream.advance(), stream.completed());
      return completed;
    };
    if (rank.index() == 1) quiet.front().receiver.expect({100});
    if (rank.index() == 2) pollFor(200ms, [&] { return advance(), false; }), rank.signal(0);
    if (rank.index() == 0) {
      rank.await(2);
      setLink(2, Link::Paused);
      pollFor(100ms, [&] { return advance(), false; });
      const Plan one = steadyPlan(1, 100);
      Stream waiting(quiet.front().sender, one);
      EXPECT(!waiting.advance());
      setLink(2, Link::Up);
      size_t completed = 0;
      while (!waiting.advance()) completed = advance();
      EXPECT_LE(completed, busy.size() * kMaxReceives / 2);
    }
    finishAll(streams);
  });
}

}  // namespace nccl_ucx::test
