// What `top` makes of jobs that are too large, or too odd, to run here.
#include "cli/top/findings.h"

#include "base/text.h"
#include "support/catch.h"

namespace nccl_ucx::test {
namespace {

namespace top = cli::top;

// A second in the life of a job. Rank r is on host r / perHost, and has a port of its own.
class WatchedJob {
 public:
  struct Traffic {
    double bytes = 1e9;
    double busy = 0.6;  // the part of the second in which they are on their way
    double messageBytes = 512 << 10;
    double receiverWaits = 0.7;
    std::string rail{};
    double shrinkage = 1;  // `bytes` are those on the wire
  };

  explicit WatchedJob(int ranks, int perHost = 1) : perHost_(perHost) {
    for (int rank = 0; rank < ranks; ++rank)
      processes.push_back({{hostOf(rank), 100U + rank, idOf(rank), rank, "job"}, false, {}, {}});
  }

  void send(int from, int to, const Traffic& traffic) {
    const auto stripes = static_cast<uint64_t>(traffic.bytes / traffic.messageBytes);
    top::Link& out = link(from, to, traffic.rail);
    out.gained.sentBytes = static_cast<uint64_t>(traffic.bytes * traffic.shrinkage);
    out.gained.sentWireBytes = static_cast<uint64_t>(traffic.bytes);
    out.gained.sentStripes = stripes;
    out.gained.sendingTime = out.gained.pendingTime = timeOf(traffic.busy);
    out.recentAckTimes = {static_cast<uint32_t>(std::max<uint64_t>(out.gained.sendingTime / stripes, 5))};
    top::Link& in = link(to, from, traffic.rail);
    in.gained.receivedBytes = out.gained.sentBytes;
    in.gained.receivedWireBytes = out.gained.sentWireBytes;
    in.gained.receivedMessages = processes[to].ports["any"].receivedMessages = stripes;
    in.gained.receivingTime = timeOf(traffic.busy);
    in.gained.pendingTime = timeOf(std::max(traffic.receiverWaits, traffic.busy));
    in.gained.peerWaitTime = in.gained.pendingTime - in.gained.receivingTime;
  }

  // For a receive that has been pending for a minute.
  void stick(int rank, int peer) {
    top::Link& stuck = link(rank, peer, {});
    stuck.gained.pendingTime = stuck.gained.peerWaitTime = timeOf(1);
    stuck.oldest = {telemetry::Awaited::PeerSend, 8, timeOf(60)};
    processes[rank].ports["any"].receivedMessages = 1;
  }

  top::Link& link(int rank, int peer, const std::string& rail) {
    top::Link& added = processes[rank].links.emplace_back();
    added.span = timeOf(1);
    added.peerProcess = idOf(peer);
    added.peerHost = hostOf(peer);
    added.port = formatted("mlx5_%d%s", rank % perHost_, rail.c_str());
    added.peerPort = formatted("mlx5_%d%s", peer % perHost_, rail.c_str());
    return added;
  }

  // "slowLink node1 node2; ..."
  std::string findings() const {
    std::vector<std::string> all;
    for (const top::Finding& finding : top::findingsIn(processes))
      all.push_back(finding.kindName() + (" " + finding.from.host) +
                    (finding.to ? " " + finding.to->host : ""));
    return joined(all, "; ");
  }

  std::vector<top::Process> processes;

 private:
  static uint64_t idOf(int rank) { return 1000 + rank; }
  static uint64_t timeOf(double seconds) { return static_cast<uint64_t>(seconds * 1e6); }
  std::string hostOf(int rank) const { return formatted("node%d", rank / perHost_); }

  const int perHost_;
};

WatchedJob ringOf(int ranks, const std::function<WatchedJob::Traffic(int from)>& trafficFrom) {
  WatchedJob job(ranks);
  for (int rank = 0; rank < ranks; ++rank) job.send(rank, (rank + 1) % ranks, trafficFrom(rank));
  return job;
}

}  // namespace

TEST_CASE("top finds one slow link, or one late rank, in a ring of 1,024") {
  CHECK(ringOf(1024, [](int from) { return WatchedJob::Traffic{.busy = 0.5 + 0.03 * (from % 7)}; })
            .findings()
            .empty());

  WatchedJob slow = ringOf(1024, [](int from) {
    return WatchedJob::Traffic{.busy = from == 700 ? 0.95 : 0.1, .receiverWaits = 0.95};
  });
  CHECK(slow.findings() == "slowLink node700 node701");
  slow.processes = {slow.processes[701]};
  CHECK(slow.findings() == "slowLink node700 node701");

  const WatchedJob late = ringOf(1024, [](int from) {
    return WatchedJob::Traffic{.busy = 0.2, .receiverWaits = from == 76 ? 0.2 : 0.9};
  });
  CHECK(late.findings() == "lateRank node77");
  CHECK_THAT(top::findingsIn(late.processes).at(0).text,
             containsText("rank 77 (node77, process 177) is late"));
}

TEST_CASE("top blames the port that slow links have in common") {
  const bool wholePort = GENERATE(false, true);
  WatchedJob job(16);
  for (int from = 0; from < 16; ++from) {
    for (int to = 0; to < 16; ++to) {
      const bool isSlow = wholePort ? from == 3 || to == 3 : from == 3 && to == 9;
      if (from != to)
        job.send(from, to,
                 {.busy = isSlow ? 0.9 : 0.09, .receiverWaits = from == 3 || !wholePort ? 0.1 : 0.09});
    }
  }
  CHECK(job.findings() == (wholePort ? "slowPort node3" : "slowLink node3 node9"));
}

TEST_CASE("top finds the slow port that has most of the links of a small tree") {
  WatchedJob job(4);
  for (const auto& [parent, child] : {std::pair{0, 2}, {2, 1}, {2, 3}, {3, 1}, {1, 0}}) {
    const double busy = parent == 2 || child == 2 ? 0.9 : 0.09;
    job.send(parent, child, {.busy = busy, .receiverWaits = 0.9});
    job.send(child, parent, {.busy = busy, .receiverWaits = 0.9});
  }
  CHECK(job.findings() == "slowPort node2");
}

TEST_CASE("top names a link at 40% of the others' speed, unless its typical message is as quick") {
  WatchedJob job = ringOf(
      4, [](int from) { return WatchedJob::Traffic{.busy = from == 1 ? 1 : 0.4, .receiverWaits = 1}; });
  CHECK(job.findings() == "slowLink node1 node2");
  for (top::Link& link : job.processes[1].links) {
    for (uint32_t& time : link.recentAckTimes) time /= 2;
  }
  CHECK(job.findings().empty());
}

TEST_CASE("top names the host if it cannot tell which of its ranks is late") {
  WatchedJob job(8, 2);
  for (int rank = 1; rank < 8; rank += 2)
    job.send(rank, (rank + 1) % 8, {.busy = 0.1, .receiverWaits = rank == 1 ? 0.1 : 0.9});
  REQUIRE(job.findings() == "lateHost node1");
  CHECK_THAT(top::findingsIn(job.processes)[0].text, containsText("one of rank 2, rank 3;"));
}

TEST_CASE("top finds the slow port of a fused device, though it finishes with the other") {
  WatchedJob job(2);
  job.send(0, 1, {.rail = "a"});
  job.send(0, 1, {.bytes = 1e8, .messageBytes = 51 << 10, .rail = "b"});
  REQUIRE(job.findings() == "slowLink node0 node1");
  CHECK(top::findingsIn(job.processes)[0].from.port == "mlx5_0b");
}

TEST_CASE("a NIC that alone compresses is slow only if it also delivers less") {
  const auto [wireBytes, expected] =
      GENERATE(table<double, std::string>({{5e8, ""}, {3e8, "slowLink node0 node1"}}));
  WatchedJob job(2);
  job.send(0, 1, {.rail = "a"});
  job.send(0, 1, {.bytes = wireBytes, .messageBytes = 256 << 10, .rail = "b", .shrinkage = 2.2});
  CHECK(job.findings() == expected);
}

TEST_CASE("top does not take an uneven job for a sick one") {
  WatchedJob job = ringOf(16, [](int) { return WatchedJob::Traffic{.bytes = 8e9}; });
  SECTION("small messages") {
    job.send(2, 9, {.bytes = 1e6, .messageBytes = 8});
  }
  SECTION("links that share a port") {
    for (int from = 2; from < 8; ++from) job.send(from, 0, {});
  }
  SECTION("a slow link that is hardly used") {
    job.send(2, 9, {.bytes = 1e7, .busy = 0.1, .receiverWaits = 0.1});
  }
  SECTION("a ring that enters each host at one GPU and leaves it at another") {
    WatchedJob hosts(8, 2);
    for (int rank = 1; rank < 8; rank += 2)
      hosts.send(rank, (rank + 1) % 8, {.busy = 0.1, .receiverWaits = 0.9});
    job.processes = hosts.processes;
  }
  CHECK(job.findings().empty());
}

TEST_CASE("top follows the waits of a job that stands still") {
  WatchedJob job(4);
  for (int rank = 1; rank < 4; ++rank) job.stick(rank, rank - 1);
  SECTION("to the rank that has posted nothing") {
    job.link(0, 1, {});
    REQUIRE(job.findings() == "lateRank node0");
    CHECK_THAT(top::findingsIn(job.processes)[0].text,
               containsText("has waited 60 s to receive from rank 0"));
  }
  SECTION("to a host that it has not seen") {
    job.processes.erase(job.processes.begin());
    CHECK(job.findings() == "unseenPeer node0");
  }
  SECTION("round a circle") {
    job.stick(0, 2);
    CHECK(job.findings() == "deadlock node0");
  }
  SECTION("to a dead link") {
    job.stick(0, 3);
    job.processes[2].links[0].state = job.link(1, 2, {}).state = telemetry::LinkState::Stalled;
    CHECK(job.findings() == "deadLink node1 node2");
  }
}

}  // namespace nccl_ucx::test
