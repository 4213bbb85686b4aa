// What connections take of a host's TCP: ephemeral ports and helper threads.
#include <sys/mount.h>

#include <fstream>

#include "support/harness.h"
#include "support/temporary_folder.h"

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

// From rank 0, as NCCL's proxy does it: a request is posted for each that is done.
void sendUnchecked(const Plugin& plugin, const Rank& rank, Duplex& link, const Plan& plan) {
  const bool sends = rank.index() == 0;
  Comm& comm = sends ? static_cast<Comm&>(link.sender) : link.receiver;
  std::deque<void*> requests;
  size_t posted = 0;
  for (Message message : plan.sends) {
    void* data = comm.buffer().data() + posted++ % plan.depth * message.size;
    void* memory = comm.registration();
    void*& request = requests.emplace_back();
    EXPECT_OK(sends ? plugin.isend(comm.raw(), data, message.size, message.tag, memory, &request)
                    : plugin.irecv(comm.raw(), 1, &data, &message.size, &message.tag, &memory, &request));
    if (requests.size() < plan.depth) continue;
    waitForRawRequest(plugin, requests.front());
    requests.pop_front();
  }
  for (void* request : requests) waitForRawRequest(plugin, request);
}

// For a rank that is isolated.
void pretendToHaveCores(const TemporaryFolder& folder) {
  const std::string status = readFile("/proc/self/status");
  std::ofstream(folder / "status") << "Cpus_allowed_list:\t0-3\n" << status;
  std::ofstream(folder / "online") << "0-3\n";
  EXPECT(mount((folder / "status").c_str(), "/proc/self/status", nullptr, MS_BIND, nullptr) == 0);
  EXPECT(mount((folder / "online").c_str(), "/sys/devices/system/cpu/online", nullptr, MS_BIND, nullptr) ==
         0);
  EXPECT(mount("none", "/sys/fs/cgroup", "tmpfs", 0, nullptr) == 0);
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

TEST_CASE("communicators share the helpers that start unasked, which a range of TCP ports rules out",
          "[tcp][netns]") {
  const std::string range = GENERATE("", "40000-49999");
  CAPTURE(range);
  const Plan plan = steadyPlan(64, 512 * kKiB);
  runRanks(2, {.environment = {{"NCCL_NET_UCX_PORT_RANGE", range}}, .deadline = 200s}, [&](Rank& rank) {
    joinByRails(rank);
    const TemporaryFolder folder;
    pretendToHaveCores(folder);
    // A sanitizer may keep the rate too low.
    const Stopwatch watch;
    const auto waitsForHelpers = [&] {
      const bool isDone = !helperThreads().empty() || (underSanitizer() && watch.elapsed() > 10s);
      rank.tell(rank.peer(), isDone);
      return !rank.hear<bool>(rank.peer()) && !isDone;
    };
    std::deque<Net> nets;
    std::deque<Duplex> links;
    for (int i = 0; i < 2; ++i) links.emplace_back(nets.emplace_back(rank), rank.peer(), plan.slots);
    // They are tried once a rail passes 400 MB/s, which needs messages that nobody fills or checks.
    for (int round = 0; round < 4 || (range.empty() && waitsForHelpers()); ++round) {
      for (Duplex& link : links) sendUnchecked(nets.front().plugin(), rank, link, plan);
    }
    for (Duplex& link : links) link.exchange(plan);
    EXPECT_LE(helperThreads().size(), range.empty() ? 2U : 0U);
    rank.barrier();
    links.clear();
    for (Net& net : nets) net.finalize();
    waitUntil("the helpers to end", [] { return helperThreads().empty(); });
  });
}

// Each packet would cost both ends system calls.
TEST_CASE("small sends share packets, though each is posted as an older one is found done", "[tcp][netns]") {
  constexpr int kMessages = 4000;
  runRanks(2, {}, [&](Rank& rank) {
    joinByRails(rank);
    Net net(rank);
    const Plan plan = steadyPlan(kMessages, 100);
    Duplex link(net, rank.peer(), plan.slots);
    sendUnchecked(net.plugin(), rank, link, plan);
    const std::string packets = runShell(
        "ss -Htni state established | grep -o ' data_segs_out:[0-9]*' | cut -d: -f2 | sort -n | tail -1");
    if (rank.index() == 0) EXPECT_LE(std::stoi(packets), kMessages / 2);
    rank.barrier();
  });
}

}  // namespace nccl_ucx::test
