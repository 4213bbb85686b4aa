// Several ranks at once: seeded chaos, and a full mesh.
#include <unistd.h>

#include <cstdio>
#include <numeric>
#include <random>

#include "support/harness.h"

namespace nccl_ucx::test {
namespace {

constexpr int kChaosRanks = 4;

// One communicator's life. Every rank knows it beforehand, and so which errors are due.
struct Round {
  enum class Fault { Freeze, Abort, Kill };

  std::vector<int> members;
  Fault fault;
  int victim;
  int culprit;         // the rank that brings the fault about
  size_t after;        // this many of its requests
  Seconds freezeTime;  // for Fault::Freeze
  uint64_t seed;
};

// The rounds of one job, which lasts until a single rank is left. `freezes` are those of earlier jobs.
std::vector<Round> planRounds(uint64_t seed, int most, int freezes) {
  std::mt19937_64 random(seed);
  std::vector<int> members(kChaosRanks);
  std::iota(members.begin(), members.end(), 0);
  std::vector<Round> rounds;
  while (members.size() > 1 && std::ssize(rounds) < most) {
    const auto fault = static_cast<Round::Fault>(random() % 3);
    const size_t victim = random() % members.size();
    const size_t culprit = fault == Round::Fault::Abort ? victim : (victim + 1) % members.size();
    if (fault == Round::Fault::Freeze) ++freezes;
    // The first freeze, and every fourth, outlasts the timers by which the plugin gives up on a silent peer.
    const Seconds freezeTime = freezes % 4 == 1 ? 2200ms + 1ms * (random() % 600) : 1ms * (random() % 30);
    rounds.push_back(
        {members, fault, members[victim], members[culprit], random() % 40, freezeTime, random()});
    if (fault == Round::Fault::Kill) std::erase(members, members[victim]);
  }
  return rounds;
}

// A rank's part in one round: random traffic both ways with every other member.
class ChaosRound {
 public:
  ChaosRound(Rank& rank, const Round& round) : rank_(rank), round_(round), net_(rank) {
    for (const int peer : round.members) {
      if (peer == rank.index()) continue;
      const uint64_t seed = mix(round.seed, (1U << peer) | (1U << rank.index()));
      const Plan& plan =
          plans_.emplace_back(randomPlan(seed, 16, cappedSize(seed % 4 == 0 ? kMiB : 64 * kKiB), 2));
      Duplex& link = links_.emplace_back(net_, peer, plan.slots);
      streams_.emplace_back(link.sender, plan);
      streams_.emplace_back(link.receiver, plan);
      comms_.insert(comms_.end(), {&link.sender, &link.receiver});
      peers_.insert(peers_.end(), 2, peer);
    }
    rank.barrier();
  }

  void play() {
    const bool guilty = rank_.index() == round_.culprit;
    if (guilty) strike();
    if (!guilty || round_.fault != Round::Fault::Abort) driveAll(streams_);
    for (size_t i = 0; i < streams_.size(); ++i) {
      const bool mayFail = peers_[i] == round_.victim && round_.fault != Round::Fault::Freeze;
      if (!mayFail || streams_[i].result() != ncclRemoteError) EXPECT_OK(streams_[i].result());
    }
    for (Comm* comm : comms_) {
      comm->deregister();
      comm->buffer().seal();
      comm->close();
    }
    rank_.barrier();
    for (Comm* comm : comms_) comm->buffer().expectUntouched();
  }

 private:
  bool advance(size_t target) {
    size_t completed = 0;
    bool allEnded = true;
    for (Stream& stream : streams_) {
      allEnded = stream.advance() && allEnded;
      completed += stream.completed();
    }
    return allEnded || completed >= target;
  }

  // An abort is only a close that comes early.
  void strike() {
    waitUntil("the moment of the fault", [&] { return advance(round_.after); });
    if (round_.fault == Round::Fault::Kill) rank_.kill(round_.victim);
    if (round_.fault != Round::Fault::Freeze) return;
    rank_.freeze(round_.victim);
    pollFor(round_.freezeTime, [&] { return advance(SIZE_MAX), false; });
    rank_.thaw(round_.victim);
  }

  Rank& rank_;
  const Round& round_;
  Net net_;
  std::deque<Plan> plans_;
  std::deque<Duplex> links_;
  std::deque<Stream> streams_;
  std::vector<Comm*> comms_;
  std::vector<int> peers_;  // of each stream
};

struct MeshCost {
  Seconds wallTime;
  Seconds processorTime;
  int64_t residentBytes;
  int descriptors;
};

// As NCCL does it: every listener first, then connects and accepts side by side.
MeshCost joinMesh(Rank& rank, Net& net) {
  const Plan plan = steadyPlan(2, 4 * kKiB, 2);
  rank.barrier();
  const Stopwatch watch;
  const MeshCost before{{}, processorTime(), residentBytes(), openDescriptors()};
  std::deque<Listener> listeners;
  std::deque<std::pair<Handle, Handle>> handles;  // as it came, and as connect leaves it
  for (int step = 1; step < rank.size(); ++step) {
    listeners.push_back(net.listenFor((rank.index() + step) % rank.size()));
  }
  for (int step = 1; step < rank.size(); ++step) {
    const auto handle = rank.hear<Handle>((rank.index() + rank.size() - step) % rank.size());
    handles.emplace_back(handle, handle);
  }
  std::deque<Sender> senders;
  std::deque<Receiver> receivers;
  std::deque<Stream> streams;
  waitUntil("the mesh", [&] {
    for (auto entry = handles.begin(); entry != handles.end();) {
      void* comm = net.tryConnect(entry->second);
      if (comm != nullptr)
        streams.emplace_back(senders.emplace_back(net.adopt(comm, entry->first), plan.slots), plan);
      entry = comm != nullptr ? handles.erase(entry) : entry + 1;
    }
    std::erase_if(listeners, [&](Listener listener) {
      void* comm = net.tryAccept(listener);
      if (comm != nullptr)
        streams.emplace_back(receivers.emplace_back(net.adopt(comm, listener.handle), plan.slots), plan);
      return comm != nullptr;
    });
    return handles.empty() && listeners.empty();
  });
  finishAll(streams);
  const MeshCost cost{watch.elapsed(), processorTime() - before.processorTime,
                      residentBytes() - before.residentBytes, openDescriptors() - before.descriptors};
  rank.barrier();
  return cost;
}

}  // namespace

TEST_CASE("random kills, freezes and aborts cause no hang, no crash and no wrong byte", "[chaos]") {
  const std::vector<int> versions = tables();
  std::array<int, 3> struck{};
  int left = number("PLUGIN_TEST_FAULTS", cappedCount(40));
  for (int job = 0; left > 0; ++job) {
    CAPTURE(testSeed(), job);
    const std::vector<Round> rounds = planRounds(mix(testSeed(), job), left, struck[0]);
    runRanks(kChaosRanks,
             {.table = versions[mix(testSeed(), job) % versions.size()],
              .environment = {{"NCCL_NET_UCX_PEER_TIMEOUT", "2"},
                              {"NCCL_NET_UCX_COMPRESSION", job % 2 == 0 ? "on" : "auto"}}},
             [&](Rank& rank) {
               rank.allowWarnings();
               for (const Round& round : rounds) ChaosRound(rank, round).play();
             });
    for (const Round& round : rounds) ++struck[static_cast<size_t>(round.fault)];
    left -= static_cast<int>(rounds.size());
  }
  std::printf("seed %d: %d freezes, %d aborts, %d kills\n", int(testSeed()), struck[0], struck[1], struck[2]);
}

TEST_CASE("a full mesh connects, at a cost per peer", "[mesh]") {
  const int size = GENERATE(from_range(numbers("PLUGIN_TEST_MESH", {cappedCount(8)})));
  const int report = dup(STDOUT_FILENO);  // a rank's own output would fail the case
  runNets(size, {}, [&](Rank& rank, Net& net) {
    const MeshCost mine = joinMesh(rank, net);
    constexpr int kDescriptorsPerPeer = 10;  // a link and four flows, each of which UCX may briefly double
    EXPECT_LE(mine.descriptors, 16 + kDescriptorsPerPeer * (size - 1));
    if (rank.index() != 0) return rank.tell(0, mine);
    MeshCost most = mine;
    for (int other = 1; other < size; ++other) {
      const auto cost = rank.hear<MeshCost>(other);
      most = {std::max(most.wallTime, cost.wallTime), std::max(most.processorTime, cost.processorTime),
              std::max(most.residentBytes, cost.residentBytes), std::max(most.descriptors, cost.descriptors)};
    }
    dprintf(report,
            "mesh of %d, most in any rank: %.0f ms, %.0f ms of processor time, %.1f MiB, %d descriptors\n",
            size, most.wallTime / 1ms, most.processorTime / 1ms, double(most.residentBytes) / kMiB,
            most.descriptors);
  });
  close(report);
}

}  // namespace nccl_ucx::test
