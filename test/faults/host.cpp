// The plugin as a guest in somebody else's process. That it prints nothing is checked by every case.
#include <dlfcn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>

#include "faults/troubleshooting.h"

namespace nccl_ucx::test {
namespace {

void hostHandler(int /*signal*/) {}

std::vector<std::string> signalState() {
  sigset_t blocked;
  pthread_sigmask(SIG_BLOCK, nullptr, &blocked);
  std::vector<std::string> state;
  for (int signal = 1; signal < NSIG; ++signal) {
    struct sigaction action {};
    if (sigaction(signal, nullptr, &action) != 0) continue;
    const int flags = action.sa_flags & (SA_SIGINFO | SA_RESTART | SA_ONSTACK | SA_NODEFER);
    state.push_back("signal " + show(signal) + ": " + show(reinterpret_cast<uintptr_t>(action.sa_handler)) +
                    " " + show(flags) + " " + show(sigismember(&blocked, signal)));
  }
  return state;
}

std::vector<std::string> hostState() {
  std::vector<std::string> state = signalState();
  for (char** entry = environ; *entry != nullptr; ++entry) state.emplace_back(*entry);
  return state;
}

void expectUnchanged(const std::vector<std::string>& before, Where where = {}) {
  const std::vector<std::string> after = hostState();
  // Only a variable's name is shown: its value is the user's business.
  const auto [was, is] = std::mismatch(before.begin(), before.end(), after.begin(), after.end());
  const std::string& changed = is != after.end() ? *is : was != before.end() ? *was : "";
  if (!changed.empty()) fail("changed: " + changed.substr(0, changed.find('=')), where);
}

}  // namespace

TEST_CASE("the host's signal handlers and environment stay as they were") {
  const bool hostHasHandlers = GENERATE(false, true);
  CAPTURE(hostHasHandlers);
  const Variables translated{{"NCCL_IB_TIMEOUT", "18"}, {"NCCL_UCX_TCP_SNDBUF", "1m"}};
  runRanks(2, {.environment = translated}, [&](Rank& rank) {
    for (const int signal : {SIGHUP, SIGSEGV, SIGBUS, SIGILL, SIGFPE, SIGPIPE, SIGINT, SIGALRM}) {
      std::signal(signal, hostHasHandlers ? hostHandler : SIG_DFL);
    }
    EXPECT(dlopen("libucs.so.0", RTLD_NOW | RTLD_NOLOAD) == nullptr);
    const std::vector<std::string> before = hostState();
    const auto loadedOnly = loadPlugin(rank.table());
    expectUnchanged(before);
    {
      Net net(rank);
      Duplex link(net, rank.peer());
      link.exchange(steadyPlan(2, 100));
      expectUnchanged(before);
    }
    expectUnchanged(before);
  });
}

TEST_CASE("signals that interrupt system calls disturb nothing", "[native]") {
  runRanks(2, {}, [](Rank& rank) {
    struct sigaction action {};
    action.sa_handler = hostHandler;
    sigaction(SIGALRM, &action, nullptr);
    Net net(rank);
    ualarm(200, 200);
    const Plan plan = randomPlan(testSeed(), 30, kMiB);
    for (int round = 0; round < 5; ++round) Duplex(net, rank.peer(), plan.slots).exchange(plan);
    ualarm(0, 0);
  });
}

TEST_CASE("UCX's own messages go through NCCL's logger") {
  runNets(
      2, {.environment = {{"UCX_LOG_LEVEL", "info"}, {"UCX_NO_SUCH_KEY", "1"}}}, [](Rank& rank, Net& net) {
        rank.allowWarnings();
        Duplex(net, rank.peer()).exchange(steadyPlan(2, 100));
        const std::string device = net.properties(net.device()).name;
        EXPECT(!logged(NCCL_LOG_INFO, {"NET/UCX: ", "/" + device}).empty());  // UCX lists an endpoint's lanes
      });
}

TEST_CASE("children that exit or run programs leave the parent's transfers alone") {
  runNets(2, {.table = GENERATE(from_range(endTables()))}, [](Rank& rank, Net& net) {
    const Plan plan = steadyPlan(12, cappedSize(kMiB), 2);
    Duplex link(net, rank.peer(), plan.slots);
    Listener listener = net.listenFor(rank.peer());
    const auto handle = rank.hear<Handle>(rank.peer());
    std::deque<Stream> streams{{link.sender, plan}, {link.receiver, plan}};
    for (int round = 0; round < 3; ++round) {
      for (Stream& stream : streams) stream.advance();
      const pid_t child = fork();
      // To a leak checker, all that the parent's other threads held would look lost.
      if (child == 0) underSanitizer() ? _exit(0) : std::exit(0);
      int status = -1;
      waitUntil("the child to exit", [&] { return waitpid(child, &status, WNOHANG) == child; });
      EXPECT_EQ(status, 0);
      runShell("true");
    }
    finishAll(streams);
    Sender sender(net.connect(handle));
    Receiver receiver(net.accept(listener));
    Request send = sender.send({100});
    receiver.expect({100});
    send.wait();
  });
}

TEST_CASE("a UCX too old for the build is refused by name") {
  checkDocumented(runRanks(1, {.table = GENERATE(from_range(endTables()))}, [](Rank& rank) {
    EXPECT(dlopen(OLD_UCX_SHIM, RTLD_NOW | RTLD_GLOBAL) != nullptr);
    void* context = nullptr;
    const auto plugin = loadPlugin(rank.table());
    EXPECT(plugin->init(&context, captureLine) != ncclSuccess);
    rank.expectWarning({"1.9.0", "UCX"});
    EXPECT_OK(plugin->finalize(context));
  }));
}

#ifdef MPI_PROGRAM
TEST_CASE("the plugin works beside an MPI that loaded UCX first", "[tcp][netns]") {
  runRanks(1, {}, [](Rank& rank) {
    isolate(rank);  // mpirun listens on every interface
    setVariables({{"HOST", MPI_PROGRAM}, {"PRELOAD", variable("LD_PRELOAD")}});
    // MPI is given the plugin's UCX. Sanitizers are kept from reporting on MPI itself.
    const std::string printed = runShell(R"(
      ucx=$(ldd "$NCCL_PLUGIN_UNDER_TEST" | sed -n 's|.*=> \(.*\)/libucp.so.*|\1|p')
      mpirun --allow-run-as-root --oversubscribe -np 2 --mca mpi_yield_when_idle 1 --mca btl self \
        --mca pml ucx --mca pml_ucx_tls any --mca pml_ucx_devices any \
        env LD_LIBRARY_PATH="$ucx" LD_PRELOAD="$PRELOAD" ASAN_OPTIONS="$ASAN_OPTIONS:detect_leaks=0" \
        TSAN_OPTIONS="$TSAN_OPTIONS report_bugs=0" "$HOST")");
    if (!containsAll(printed, {"rank 0 is done", "rank 1 is done"})) fail(printed);
  });
}
#endif

}  // namespace nccl_ucx::test
