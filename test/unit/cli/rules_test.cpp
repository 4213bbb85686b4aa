// The rules on models that no job here can give: RDMA NICs' counters, many ranks, and a quiet machine.
#include "base/text.h"
#include "cli/diagnose/diagnose.h"
#include "support/catch.h"

namespace nccl_ucx::test {
namespace {

namespace diagnose = cli::diagnose;

// Rank r is on host r / perHost.
struct MadeUpModel : diagnose::Model {
  explicit MadeUpModel(int count, int perHost = 1) {
    size = count;
    for (int rank = 0; rank < count; ++rank) {
      ranks.push_back({.place = {formatted("node%d", rank / perHost), 100 + rank, 0, rank},
                       .machine = static_cast<uint32_t>(rank / perHost),
                       .isSeen = true});
    }
  }

  // Flow r leaves rank r.
  MadeUpModel& ring(bool isTcp) {
    for (uint32_t rank = 0; rank < ranks.size(); ++rank) {
      const auto next = static_cast<uint32_t>((rank + 1) % ranks.size());
      flows.push_back({endOf(rank, "nic"), endOf(next, "nic"), isTcp, 1000, 0.5, 2e9, 1e6});
      flows.back().tcp.packets = isTcp ? 100'000 : 0;
      ports[flows.back().from.port].count({2'100'000'000, isTcp ? 0U : 1'000'000U}, 2'000'000'000, 1);
      ranks[rank].hasMoved = true;
      ranks[rank].cpu = {.queuedShare = 0.01, .cores = 16};
    }
    return *this;
  }

  telemetry::NicCounts& nic(uint32_t rank) { return *ports[endOf(rank, "nic").port].nic; }

  // "lossyLink 1 2; ...", by rank.
  std::string culprits() {
    std::vector<std::string> all;
    diagnose::Model copy = *this;
    for (const diagnose::Finding& finding : diagnose::findCulprits(copy)) {
      all.push_back(diagnose::namesOf(finding.kind).name + formatted(" %d", copy.placeOf(finding.from).rank) +
                    (finding.to ? formatted(" %d", copy.placeOf(*finding.to).rank) : ""));
      text = finding.text;
    }
    return joined(all, "; ");
  }

  std::string text;  // of the last of those
};

}  // namespace

TEST_CASE("the rules name the TCP port that loses packets, and both ends if they cannot tell") {
  MadeUpModel job(8);
  job.ring(true).flows[1].tcp.retransmitted = 3000;
  job.flows[1].speed /= 5;
  REQUIRE(job.culprits() == "lossyLink 1 2");
  job.flows[2].tcp.retransmitted = 5000;
  REQUIRE(job.culprits() == "lossyPort 2");
  CHECK_THAT(job.text, containsText("port nic of node2 loses packets: 4% are retransmitted"));
  for (diagnose::Flow& flow : job.flows) flow.tcp.retransmitted += 2000;
  CHECK(job.culprits() == "lossyNetwork 2");
}

TEST_CASE("a lossy NIC or link that is also slow is given with its speed") {
  MadeUpModel job(8);
  job.ring(true).flows[1].tcp.retransmitted = 3000;
  const bool isNic = GENERATE(false, true);
  if (isNic) job.flows[2].tcp.retransmitted = 3000;
  const std::string culprit = isNic ? "lossyPort 2" : "lossyLink 1 2";
  REQUIRE(job.culprits() == culprit);
  CHECK_THAT(job.text, !containsText("moves"));
  job.flows[1].speed /= 10;
  REQUIRE(job.culprits() == culprit);
  CHECK_THAT(job.text, containsText("moves only 200 MB/s where others move 2 GB/s"));
}

TEST_CASE("a little loss counts only where the other links lose far less") {
  MadeUpModel job(8);
  job.ring(true).flows[1].tcp.retransmitted = 500;
  CHECK(job.culprits() == "lossyLink 1 2");
  for (diagnose::Flow& flow : job.flows) flow.tcp.retransmitted += 100;
  CHECK(job.culprits().empty());
}

TEST_CASE("what a healthy all-to-all loses on one link is not blamed") {
  MadeUpModel job(8);
  job.ring(true).flows[1].tcp.retransmitted = 300;
  CHECK(job.culprits().empty());
}

TEST_CASE("the rules tell the RDMA port that loses packets from its peers, which count the same losses") {
  MadeUpModel job(8);
  job.ring(false);
  job.nic(1).resent = job.nic(2).resent = 500;
  SECTION("both ways") {
    job.nic(2).resent += job.nic(3).resent = 500;
    job.nic(2).congestion = 9;
    REQUIRE(job.culprits() == "lossyPort 2");
    CHECK_THAT(job.text, containsText("0.1% of its packets, and counts congestion"));
  }
  SECTION("one way") {
    CHECK(job.culprits() == "lossyPort 1; lossyPort 2");
    job.nic(2).damaged = 3;
    REQUIRE(job.culprits() == "lossyPort 2");
    CHECK_THAT(job.text, containsText("3 receive errors"));
  }
  SECTION("everywhere") {
    for (uint32_t rank = 0; rank < 8; ++rank) job.nic(rank).resent = 500;
    CHECK(job.culprits() == "lossyNetwork 0");
  }
}

TEST_CASE("a NIC's counters explain a slow port, and alone they blame nothing") {
  MadeUpModel job(8);
  job.ring(false).nic(2).congestion = 100'000;
  CHECK(job.culprits().empty());
  for (const int flow : {1, 2}) {
    job.flows[flow].speed = 1e9;
    job.flows[flow].busyShare = 1;
  }
  REQUIRE(job.culprits() == "slowPort 2");
  CHECK_THAT(job.text, containsText("counts congestion"));
  job.ports[job.flows[2].from.port].rate = 5e9;
  REQUIRE(job.culprits() == "slowPort 2");
  CHECK_THAT(job.text, containsText("Other traffic takes about 3 GB/s of nic of node2"));
  job.ranks[2].cpu->pausedShare = 0.15;
  REQUIRE(job.culprits() == "slowPort 2");
  CHECK_THAT(job.text, containsText("Other traffic takes") && containsText("lacks CPU"));
}

TEST_CASE("slow links are found however they are spread over a large job") {
  const uint32_t every = GENERATE(3, 5, 8, 15);
  MadeUpModel job(1000);
  job.ring(false);
  for (uint32_t flow = 0; flow < 990; flow += every) job.flows[flow].speed /= 10;
  CHECK(diagnose::findCulprits(job).size() == (989 + every) / every);
}

TEST_CASE("a rank that lacks CPU is named in place of its links") {
  MadeUpModel job(8);
  job.ring(true).flows[1].speed /= 5;
  REQUIRE(job.culprits() == "slowLink 1 2");
  job.ranks[2].cpu->pausedShare = 0.15;
  REQUIRE(job.culprits() == "slowLink 1 2");
  CHECK_THAT(job.text, containsText("or rank 2 (node2, process 102) lacks CPU"));
  const auto [cpu, cause] = GENERATE(table<diagnose::Cpu, std::string>({
      {{.pausedShare = 0.8}, "a tool that stops it"},
      {{.pausedShare = 0.8, .throttledShare = 1}, "Raise the quota"},
      {{.queuedShare = 0.7, .cores = 1}, "bound to one core"},
      {{.queuedShare = 0.7, .cores = 16}, "Look for other work"},
  }));
  job.ranks[2].cpu = cpu;
  REQUIRE(job.culprits() == "starvedRank 2");
  CHECK_THAT(job.text, containsText(cause));
}

TEST_CASE("the speeds at a rank that comes last must differ by more to count") {
  MadeUpModel job(3);
  job.ring(true).flows[0].speed *= GENERATE(0.4, 2.5);
  REQUIRE(job.culprits().starts_with("slow"));
  job.ranks[1].awaitedShare = 0.15;
  CHECK(job.culprits().empty());
  job.flows[0].speed = job.flows[1].speed / 10;
  CHECK(job.culprits() == "slowLink 0 1");
}

TEST_CASE("a quota that costs nothing, and cores that all ranks wait for, single no rank out") {
  MadeUpModel job(8);
  job.ring(true).ranks[2].cpu->throttledShare = 1;
  CHECK(job.culprits().empty());
  job.ranks[2].cpu->throttledShare = 0;
  for (diagnose::Rank& rank : job.ranks) rank.cpu->queuedShare = 0.6;
  CHECK(job.culprits().empty());
}

TEST_CASE("the absent rank is the one that does not wait to connect") {
  MadeUpModel job(8, 2);
  for (diagnose::Rank& rank : job.ranks) rank.connectingSeconds = 30;
  SECTION("all wait") {
    CHECK(job.culprits() == "waitingToConnect 0");
  }
  SECTION("one does not") {
    job.ranks[5].connectingSeconds = 0;
    REQUIRE(job.culprits() == "absentRank 5");
    CHECK_THAT(job.text, containsText("rank 0, rank 1, rank 2 and 4 more have waited 30 s to connect"));
    job.size = 64;  // on the hosts that were not looked at there are more like it
    CHECK(job.culprits() == "waitingToConnect 0");
  }
  SECTION("others do not either, having only NVLink or having connected") {
    for (const int rank : {1, 2, 3, 4, 5}) job.ranks[rank].connectingSeconds = 0;
    REQUIRE(job.culprits() == "waitingToConnect 0");
    CHECK_THAT(job.text, containsText("rank 1, rank 2, rank 3, rank 4, rank 5"));
    for (const int rank : {1, 3, 4, 5}) job.ranks[rank].unconnectedSeconds = 40;
    REQUIRE(job.culprits() == "absentRank 4");
    CHECK_THAT(job.text, containsText("on node2, one of rank 4, rank 5 has not"));
  }
  SECTION("one was not seen") {
    job.ranks.erase(job.ranks.begin() + 5);
    CHECK(job.culprits() == "absentRank 5");
  }
  SECTION("not for long") {
    for (diagnose::Rank& rank : job.ranks) rank.connectingSeconds = rank.place.rank == 5 ? 0 : 2;
    CHECK(job.culprits().empty());
  }
}

TEST_CASE("waits are followed through hosts that a ring enters at one rank and leaves at another") {
  MadeUpModel job(8, 2);
  for (uint32_t rank = 0; rank < 8; rank += 2) job.ranks[rank].oldest = {(rank + 7) % 8, 60};
  REQUIRE(job.culprits() == "deadlock 0");
  CHECK_THAT(job.text, containsText("pass through rank 7, rank 5, rank 3, rank 1"));
  job.ranks[4].oldest.reset();
  REQUIRE(job.culprits() == "lateHost 5");
  CHECK_THAT(job.text, containsText("One of rank 4, rank 5 has left"));
}

TEST_CASE("a rank whose own wait is still short is not said to have posted nothing") {
  const uint32_t perHost = GENERATE(1, 2);
  MadeUpModel job(8, static_cast<int>(perHost));
  for (uint32_t rank = 0; rank < 8; rank += perHost) job.ranks[rank].oldest = {(rank + 7) % 8, 5.1};
  job.ranks[4].oldest->seconds = 4.9;
  CHECK(job.culprits().empty());
  job.ranks[4].oldest->seconds = 5;
  CHECK(job.culprits() == "deadlock 0");
}

TEST_CASE("ranks with no connection are stuck only if one is missing, and they span hosts") {
  const int perHost = GENERATE(2, 8);
  MadeUpModel job(8, perHost);
  for (diagnose::Rank& rank : job.ranks) rank.unconnectedSeconds = 30;
  CHECK(job.culprits().empty());
  job.ranks.pop_back();
  CHECK(job.culprits() == (perHost == 2 ? "absentRank 7" : ""));
}

}  // namespace nccl_ucx::test
