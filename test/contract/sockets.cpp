// What connections take of a host's TCP: ephemeral ports and helper threads.
#include "support/harness.h"

namespace nccl_ucx::test {
namespace {

std::vector<std::string> helperThreads() {
  std::vector<std::string> threads = listDirectory("/proc/self/task");
  std::erase_if(threads, [](const std::string& id) {
    return readFile("/proc/self/task/" + id + "/comm") != "nccl-ucx-tcp\n";
  });
  return threads;
}

int64_t runTimeOf(const std::vector<std::string>& threads) {
  int64_t nanoseconds = 0;
  for (const std::string& id : threads)
    nanoseconds += std::stoll(readFile("/proc/self/task/" + id + "/schedstat"));
  return nanoseconds;
}

}  // namespace

// The ranks listen on 12 of the 48 ports. The 90 sockets between them can share the rest only if they are not
// bound.
TEST_CASE("connections to different peers share ephemeral ports", "[tcp][netns]") {
  constexpr int kRanks = 6;
  runRanks(1, {}, [](Rank& outer) {
    isolate(outer);
    runShell("echo 40000 40047 >/proc/sys/net/ipv4/ip_local_port_range");
    const JobResult job = runJob(kRanks, {}, [](Rank& rank) {
      Net net(rank);
      std::deque<Duplex> links;
      for (int peer = 0; peer < kRanks; ++peer) {
        if (peer != rank.index()) links.emplace_back(net, peer).exchange(steadyPlan(2, 100));
      }
      rank.barrier();
    });
    EXPECT_EQ(job.failure, std::string());
  });
}

TEST_CASE("a host that routes by source address has its sockets bound", "[tcp][netns]") {
  runRanks(2, {}, [](Rank& rank) {
    joinByRails(rank);
    runShell("ip rule add from " + railAddress(0, rank.index()) + " lookup main");
    Net net(rank);
    Duplex(net, rank.peer()).exchange(steadyPlan(2, 100));
    EXPECT(!logged(NCCL_LOG_INFO, {"device rail0 kept", "binds its sockets"}).empty());
    rank.barrier();
  });
}

TEST_CASE("large messages are striped over helper threads, which sleep when idle and end with their worker",
          "[tcp]") {
  // NCCL gives the two variables to each rank, which need not agree.
  const std::string peersThreads = GENERATE("3", "0");
  CAPTURE(peersThreads);
  const Plan plan = randomPlan(testSeed(), cappedCount(40), cappedSize(4 * kMiB));
  runRanks(2, {}, [&](Rank& rank) {
    setVariables(
        {{"NCCL_SOCKET_NTHREADS", rank.index() == 0 ? "2" : peersThreads}, {"NCCL_NSOCKS_PERTHREAD", "2"}});
    Net net(rank);
    {
      Duplex link(net, rank.peer(), plan.slots);
      link.exchange(plan);
      const std::vector<std::string> threads = helperThreads();
      EXPECT_EQ(threads.size(), rank.index() == 0 ? 2 : std::stoul(peersThreads));
      const int64_t before = runTimeOf(threads);
      link.exchange(steadyPlan(8, cappedSize(kMiB)));
      EXPECT(threads.empty() || runTimeOf(threads) > before);
      rank.barrier();
      waitUntil("the helpers to sleep", [&] {
        const int64_t earlier = runTimeOf(threads);
        return sleepFor(100ms), runTimeOf(threads) == earlier;
      });
      rank.barrier();
    }
    net.finalize();
    waitUntil("the helpers to end", [] { return helperThreads().empty(); });
  });
}

}  // namespace nccl_ucx::test
