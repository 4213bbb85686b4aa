// Faults of the plugin's own host: limits that are reached, a file system that hangs, a thread that is stuck.
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <malloc.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <csignal>
#include <thread>

#include "faults/troubleshooting.h"
#include "support/temporary_folder.h"

namespace nccl_ucx::test {
namespace {

// Leaves the process this many descriptors, or bytes of address space, for as long as it lives.
class Shortage {
 public:
  using Resource = decltype(RLIMIT_AS);

  Shortage(Resource resource, size_t spare) : resource_(resource) {
    // UndefinedBehaviorSanitizer checks an object's type through a pipe, and reports a fault if it has none.
    if (resource == RLIMIT_NOFILE && underSanitizer()) spare += 8;
    EXPECT(getrlimit(resource, &before_) == 0);
    const size_t used = resource == RLIMIT_AS ? std::stoul(readFile("/proc/self/statm")) * getpagesize()
                                              : openDescriptors() - 1;  // less the one that lists them
    // Descriptors are limited by their numbers, which have gaps.
    const rlimit lower{used + spare + (resource == RLIMIT_AS ? 0 : 64), before_.rlim_max};
    EXPECT(setrlimit(resource, &lower) == 0);
    if (resource == RLIMIT_AS) return;
    for (int filler = 0; (filler = dup(STDERR_FILENO)) >= 0;) fillers_.push_back(filler);
    for (; spare > 0; --spare, fillers_.pop_back()) close(fillers_.back());
  }
  ~Shortage() {
    for (const int filler : fillers_) close(filler);
    setrlimit(resource_, &before_);
  }
  Shortage(const Shortage&) = delete;
  Shortage& operator=(const Shortage&) = delete;

 private:
  Resource resource_;
  rlimit before_{};
  std::vector<int> fillers_;
};

// One connection from rank 0 to rank 1 and one message, by calls that may fail. The message needs no
// registration on TCP, and the harness takes no memory meanwhile.
class FallibleTransfer {
 public:
  FallibleTransfer(Rank& rank, Net& net) : rank_(rank), net_(net), plugin_(net.plugin()) {}
  ~FallibleTransfer() { EXPECT_OK(rank_.index() == 0 ? plugin_.closeSend(comm_) : plugin_.closeRecv(comm_)); }
  FallibleTransfer(const FallibleTransfer&) = delete;
  FallibleTransfer& operator=(const FallibleTransfer&) = delete;

  // Returns the first error. Each rank tells the other.
  ncclResult_t run() {
    fillPattern(buffer_.bytes(), rank_.index());
    if (rank_.index() == 0) {
      send();
    } else {
      receive();
    }
    rank_.tell(rank_.peer(), result_);
    return result_;
  }
  ncclResult_t peerResult() { return peerResult_ ? *peerResult_ : rank_.hear<ncclResult_t>(rank_.peer()); }

 private:
  bool retry(const std::function<ncclResult_t()>& call, const std::function<bool()>& isDone) {
    waitUntil("a call to succeed or fail", [&] {
      result_ = call();
      if (!peerResult_ && rank_.hasNewsFrom(rank_.peer()))
        peerResult_ = rank_.hear<ncclResult_t>(rank_.peer());
      // A system error may come before the peer has been called. A remote one says that the fault is here.
      return result_ != ncclSuccess || isDone() || peerResult_ == ncclSystemError;
    });
    return result_ == ncclSuccess && isDone();
  }

  bool awaitRequest() {
    int done = 0;
    return result_ == ncclSuccess &&
           retry([&] { return plugin_.test(request_, &done, nullptr); }, [&] { return done != 0; });
  }

  void send() {
    auto handle = rank_.hear<Handle>(1);
    const auto connect = [&] {
      return plugin_.connect(net_.context(), net_.device(), handle.data(), &comm_);
    };
    if (handle == Handle{} || !retry(connect, [&] { return comm_ != nullptr; })) return;
    result_ = plugin_.isend(comm_, buffer_.data(), buffer_.size(), 0, nullptr, &request_);
    awaitRequest();
  }

  void receive() {
    Listener listener;
    result_ = plugin_.listen(net_.context(), net_.device(), listener.handle.data(), &listener.comm);
    rank_.tell(0, result_ == ncclSuccess ? listener.handle : Handle{});
    if (result_ != ncclSuccess) return;
    const bool accepted =
        retry([&] { return plugin_.accept(listener.comm, &comm_); }, [&] { return comm_ != nullptr; });
    EXPECT_OK(plugin_.closeListen(listener.comm));
    if (!accepted) return;
    void* data = buffer_.data();
    size_t size = buffer_.size();
    int tag = 0;
    void* memory = nullptr;
    result_ = plugin_.irecv(comm_, 1, &data, &size, &tag, &memory, &request_);
    if (awaitRequest()) expectPattern(buffer_.bytes(), 0);
  }

  Rank& rank_;
  Net& net_;
  const Plugin& plugin_;
  const Buffer buffer_{256 * kKiB};
  void* comm_ = nullptr;
  void* request_ = nullptr;
  ncclResult_t result_ = ncclSuccess;
  std::optional<ncclResult_t> peerResult_;
};

struct Starvation {
  Shortage::Resource resource;
  size_t spare;
  int rank;
  bool mustFail;
  bool alreadyPeers = false;
};

// Either the message arrives, or the starved rank names its limit. With room again, all works.
void connectWhileStarved(const Starvation& starved, const Variables& settings = {}) {
  // A new thread would map an arena of 64 MiB or more, while the ranks work out what they have to spare.
  mallopt(M_ARENA_MAX, 1);
  const JobResult job = runNets(2, {.environment = settings}, [&](Rank& rank, Net& net) {
    rank.allowWarnings();
    std::optional<Duplex> earlier;
    if (starved.alreadyPeers) earlier.emplace(net, rank.peer()).exchange(steadyPlan(2, 100));
    rank.barrier();
    {
      FallibleTransfer transfer(rank, net);
      std::optional<Shortage> shortage;
      if (rank.index() == starved.rank) shortage.emplace(starved.resource, starved.spare);
      const ncclResult_t result = transfer.run();
      const ncclResult_t peerResult = transfer.peerResult();
      shortage.reset();
      if (rank.index() != starved.rank) {
        EXPECT(result == ncclSuccess || result == ncclRemoteError);
      } else if (starved.mustFail || result != ncclSuccess || peerResult != ncclSuccess) {
        EXPECT_EQ(result, ncclSystemError);
        rank.expectWarning({starved.resource == RLIMIT_AS ? "ulimit -v" : "ulimit -n"});
        EXPECT(logged(NCCL_LOG_WARN, {"lost "}).empty());
      }
    }
    rank.barrier();
    Net next(rank);
    Duplex(next, rank.peer()).exchange(steadyPlan(2, 100));
    rank.barrier();
  });
  if (starved.mustFail) checkDocumented(job);
}

// From now on a pwrite of this thread, or of one that it starts, waits for an answer that nobody gives.
void hangFileWrites() {
  std::array<sock_filter, 4> steps{{BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(seccomp_data, nr)),
                                    BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_pwrite64, 0, 1),
                                    BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_USER_NOTIF),
                                    BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW)}};
  const sock_fprog filter{steps.size(), steps.data()};
  EXPECT(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0);
  EXPECT(syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, SECCOMP_FILTER_FLAG_NEW_LISTENER, &filter) >= 0);
}

// Holds the thread that first writes to a buffer, as a page that is slow to come in would.
struct SlowPage {
  static inline std::atomic<bool> holds = false;
  static inline std::atomic<bool> released = false;
  static inline void* page;

  static void arm(void* address) {
    page = address;
    std::signal(SIGSEGV, [](int) {
      for (holds = true; !released;) usleep(1000);
      mprotect(page, getpagesize(), PROT_READ | PROT_WRITE);
    });
    EXPECT(mprotect(page, getpagesize(), PROT_READ) == 0);
  }
};

}  // namespace

TEST_CASE("with few descriptors to spare, the first connection is an error that names the limit", "[tcp]") {
  const int starved = GENERATE(0, 1);
  // The greater numbers let it get further before it runs out.
  const size_t spare = GENERATE(2, 3, 4, 5, 14, 18, 22, 26, 30);
  CAPTURE(starved, spare);
  connectWhileStarved({RLIMIT_NOFILE, spare, starved, spare <= 5});
}

TEST_CASE("with little address space to spare, the first connection is an error that names the limit",
          "[tcp]") {
  // A sanitizer maps memory of its own, and ends the process if it cannot. So only large mappings may fail.
  const std::vector<size_t> amounts =
      underSanitizer() ? std::vector<size_t>{30} : std::vector<size_t>{0, 1, 4, 12, 30, 42, 50, 60};
  const int starved = GENERATE(0, 1);
  const size_t mebibytes = GENERATE_COPY(from_range(amounts));
  CAPTURE(starved, mebibytes);
  connectWhileStarved({RLIMIT_AS, mebibytes * kMiB, starved, mebibytes <= 30});
}

TEST_CASE("running out in the middle of a job is this host's failure, and no peer is called lost", "[tcp]") {
  const int starved = GENERATE(0, 1);
  CAPTURE(starved);
  SECTION("descriptors, for a new flow to a peer") {
    connectWhileStarved({RLIMIT_NOFILE, 0, starved, true, true});
  }
  SECTION("descriptors, for many paths that open at once") {
    connectWhileStarved({RLIMIT_NOFILE, 45, starved, true},
                        {{"NCCL_SOCKET_NTHREADS", "1"}, {"NCCL_NSOCKS_PERTHREAD", "48"}});
  }
  SECTION("memory, for a peer's eager messages") {
    connectWhileStarved({RLIMIT_AS, 512 * kMiB, starved, true}, {{"NCCL_NET_UCX_EAGER_WINDOW", "1G"}});
  }
}

// Two are listened on, and the third serves only one socket to the peer's UCX.
TEST_CASE("running out of ephemeral ports is this host's failure", "[tcp][netns]") {
  checkDocumented(runRanks(2, {}, [](Rank& rank) {
    joinByRails(rank);
    runShell("echo 40000 40002 >/proc/sys/net/ipv4/ip_local_port_range");
    rank.allowWarnings();
    Net net(rank);
    FallibleTransfer transfer(rank, net);
    const ncclResult_t result = transfer.run();
    EXPECT(result == ncclSystemError || transfer.peerResult() == ncclSystemError);
    if (result == ncclSystemError) rank.expectWarning({"run out of TCP ports"});
  }));
}

TEST_CASE("a trace on a hung file system holds up no transfer, and the end only briefly", "[tcp]") {
  const TemporaryFolder folder;
  // The counters are in memory, which cannot hang, but they are written by the same system call.
  const JobOptions options{
      .environment = {{"NCCL_NET_UCX_TRACE", folder / "trace.%p.json"}, {"NCCL_NET_UCX_COUNTERS", "off"}}};
  checkDocumented(runRanks(2, options, [](Rank& rank) {
    hangFileWrites();
    Net net(rank);
    std::optional<Duplex> link(std::in_place, net, rank.peer());
    link->exchange(steadyPlan(2000, 16));
    rank.barrier();
    const Stopwatch watch;
    link.reset();
    net.finalize();
    EXPECT_LE(watch.elapsed(), 2s + scaled(2s));
    rank.expectWarning({"trace", "file system"});
  }));
}

TEST_CASE("a worker that is stuck stops no other communicator's handshakes or loss detection", "[tcp]") {
  runNets(3, {.table = Plugin::kNewestVersion}, [](Rank& rank, Net& net) {
    const Plan plan = steadyPlan(4, 1000);
    Net other(rank);
    if (rank.index() == 2) {
      Duplex link(other, 0);
      link.exchange(plan);
      rank.waitToBeKilled();
    }
    Duplex link(net, rank.peer());
    if (rank.index() == 1) {
      const auto handle = rank.hear<Handle>(0);
      link.sender.send({100}).wait();
      rank.await(0);
      // This request, and the pings for the message, are for the worker that is stuck.
      Handle retried = handle;
      void* comm = nullptr;
      EXPECT(!pollFor(500ms, [&] { return (comm = net.tryConnect(retried)) != nullptr; }));
      Duplex(other, 0).exchange(plan);
      waitUntil("connect", [&] { return (comm = net.tryConnect(retried)) != nullptr; });
      Sender(net.adopt(comm, handle)).send({100}).wait();
      return;
    }
    Request slow = link.receiver.receive({100});
    std::byte* const start = link.receiver.buffer().data();
    SlowPage::arm(start - reinterpret_cast<uintptr_t>(start) % getpagesize());
    Listener waiting = net.listenFor(1);
    std::thread proxy([&] { slow.wait(); });
    waitUntil("the copy", [] { return SlowPage::holds.load(); });
    rank.signal(1);

    Duplex(other, 1).exchange(plan);
    Duplex toVictim(other, 2);
    toVictim.exchange(plan);
    const Stopwatch watch;
    rank.kill(2);
    EXPECT_EQ(toVictim.receiver.receive({8}).outcome(), ncclRemoteError);
    EXPECT_LE(watch.elapsed(), scaled(2s));
    rank.expectWarning({show(rank.pid(2))});

    SlowPage::released = true;
    proxy.join();
    Receiver(net.accept(waiting)).expect({100});
  });
}

}  // namespace nccl_ucx::test
