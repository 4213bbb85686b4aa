// Each host has a service mesh's proxy, so its own kernel acknowledges whatever it sends.
#include <csignal>

#include "sites/site.h"

namespace nccl_ucx::test {
namespace {

class Proxy {
 public:
  explicit Proxy(Rank& rank) {
    twoHosts(rank, {"eth0", "eth1"}, R"(for i in 0 1; do ip address add 10.1.$i.$N/24 dev eth$i; done
      nft 'add table ip mesh
        add chain ip mesh out { type nat hook output priority -100; }
        add chain ip mesh in { type nat hook prerouting priority -100; }
        add rule ip mesh in meta l4proto tcp redirect to :15000
        add rule ip mesh out meta mark != 7 meta l4proto tcp redirect to :15000')");
    // Its host outlives rank 1, so rank 0 ends both.
    processes_[0] = std::stoi(runShell("python3 " MESH_PROXY " >/dev/null 2>&1 & echo $!"));
    rank.index() == 0 ? void(processes_[1] = rank.hear<pid_t>(1))
                      : rank.tell(0, std::exchange(processes_[0], 0));
    waitUntil("the proxy", [] { return !runShell("ss -Htln sport 15000").empty(); });
    rank.barrier();
  }
  Proxy(const Proxy&) = delete;
  Proxy& operator=(const Proxy&) = delete;
  ~Proxy() {
    for (const pid_t process : processes_) {
      if (process > 0) kill(process, SIGTERM);
    }
  }

 private:
  std::array<pid_t, 2> processes_{};
};

}  // namespace

TEST_CASE("behind a proxy a job runs, and a dead process is reported at once", "[control]") {
  runRanks(2, {}, [](Rank& rank) {
    const Proxy proxy(rank);
    rank.allowWarnings();
    keepPeersHost(rank);
    Net net(rank);
    Duplex link(net, rank.peer(), {2, 300 * kKiB});
    link.exchange(steadyPlan(2, 300 * kKiB, 2));
    if (rank.index() == 1) {
      link.receiver.expect({8});
      _exit(0);
    }
    link.sender.send({8}).wait();
    const Stopwatch watch;
    EXPECT(link.receiver.receive({8}).outcome() != ncclSuccess);
    EXPECT_LE(watch.elapsed(), scaled(2s));
  });
}

// Socket hangs here, and says nothing.
TEST_CASE("behind a proxy a dead network draws a warning, and a failover if there is a standby") {
  const bool failsOver = GENERATE(false, true);
  CAPTURE(failsOver);
  checkDocumented(
      runRanks(2, {.environment = {{"NCCL_NET_UCX_FAILOVER", failsOver ? "on" : "off"}}}, [&](Rank& rank) {
        const Proxy proxy(rank);
        rank.allowWarnings();
        Net net(rank);
        const Plan plan = steadyPlan(2, 300 * kKiB, 2);
        Duplex link(net, rank.peer(), plan.slots);
        link.exchange(plan);
        rank.barrier();
        dropIncomingPackets("iifname eth0");
        rank.barrier();
        std::deque<Stream> streams{{link.sender, plan}, {link.receiver, plan}};
        waitUntil("a warning", [&] {
          for (Stream& stream : streams) stream.advance();
          return sleepFor(1ms), !logged(NCCL_LOG_WARN).empty();
        });
        rank.expectWarning({failsOver ? "moved its traffic to eth1" : "cut off behind a proxy"});
        rank.barrier();
        if (!failsOver) admitIncomingPackets();
        finishAll(streams);
        rank.barrier();
      }));
}

}  // namespace nccl_ucx::test
