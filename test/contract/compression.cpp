// Compression, and the sockets and helpers that start by themselves. Half of the harness's messages shrink.
#include <regex>

#include "support/harness.h"

namespace nccl_ucx::test {
namespace {

// The share of its bytes that this rank's messages took on the wire, by the closing line.
double sentOnTheWire() {
  const auto lines = logged(NCCL_LOG_INFO, {"closed ", "on the wire"});
  EXPECT_EQ(lines.size(), 1U);
  std::smatch counts;
  EXPECT(std::regex_search(lines[0].text, counts,
                           std::regex(R"(sent \d+ messages \((\d+) bytes.*wire, (\d+))")));
  return std::stod(counts[2]) / std::stod(counts[1]);
}

}  // namespace

TEST_CASE("each end compresses by its own setting, over helpers and fused NICs too", "[tcp][netns]") {
  const std::string threads = GENERATE("", "2");
  const int nics = GENERATE(1, 2);
  CAPTURE(threads, nics);
  const Plan grouped = randomPlan(testSeed(), cappedCount(30), cappedSize(2 * kMiB));
  const Plan steady = steadyPlan(20, 256 * kKiB);
  runRanks(2, {.environment = {{"NCCL_SOCKET_NTHREADS", threads}}}, [&](Rank& rank) {
    joinByRails(rank, nics);
    setVariables({{"NCCL_NET_UCX_COMPRESSION", rank.index() == 0 ? "on" : "off"}});
    Net net(rank);
    int device = 0;
    if (nics > 1) EXPECT_OK(net.plugin().makeVDevice(&device, {0, 1}));
    net.useDevice(device);
    {
      Duplex link(net, rank.peer(), {grouped.slots.count, std::max(grouped.slots.bytes, steady.slots.bytes)});
      link.exchange(grouped);
      link.exchange(steady);
      rank.barrier();
    }
    EXPECT(rank.index() == 0 ? sentOnTheWire() < 0.95 : sentOnTheWire() == 1);
  });
}

TEST_CASE("by default a slow link carries fewer bytes than the messages have", "[tcp][netns]") {
  constexpr int64_t kMessages = 60;
  const Plan plan = steadyPlan(kMessages, 128 * kKiB);
  runRanks(2, {}, [&](Rank& rank) {
    joinByRails(rank);
    throttle(0, 100);
    Net net(rank);
    Duplex(net, rank.peer(), plan.slots).exchange(plan);
    EXPECT_LE(bytesReceivedOn(0), kMessages * (128 << 10) * 95 / 100);
    rank.barrier();
  });
}

}  // namespace nccl_ucx::test
