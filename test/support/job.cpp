#include "support/job.h"

#include <execinfo.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <deque>

#include "support/process.h"

namespace nccl_ucx::test {
namespace {

constexpr size_t kLogLinesShown = 12;
constexpr std::array kFatalSignals{SIGSEGV, SIGBUS, SIGABRT, SIGILL, SIGFPE};

void printBacktrace(int signal) {
  std::array<void*, 48> frames{};
  backtrace_symbols_fd(frames.data(), backtrace(frames.data(), frames.size()), STDERR_FILENO);
  std::raise(signal);
}

// Replaces the handlers that Catch2 installs around a case, which would report from the wrong process.
void resetSignalHandlers() {
  struct sigaction action {};
  action.sa_handler = printBacktrace;
  action.sa_flags = static_cast<int>(SA_RESETHAND);
  for (const int signal : kFatalSignals) sigaction(signal, &action, nullptr);
  for (const int signal : {SIGINT, SIGTERM, SIGPIPE}) std::signal(signal, SIG_DFL);
}

int makeAppendOnlyFile(const char* name) {
  const int descriptor = memfd_create(name, MFD_CLOEXEC);
  EXPECT(descriptor >= 0 && fcntl(descriptor, F_SETFL, O_APPEND) == 0);
  return descriptor;
}

// A rank, from outside. It is reaped only here, so its id cannot be reused while other ranks may signal it.
class RankProcess {
 public:
  RankProcess(Rank rank, RankState& state, const JobOptions& options, const RankBody& body) : state_(state) {
    std::fflush(nullptr);
    const pid_t pid = fork();
    EXPECT(pid >= 0);
    if (pid == 0) live(rank, options, body);
    state_.pid = pid;
  }

  ~RankProcess() {
    kill(state_.pid, SIGKILL);
    waitpid(state_.pid, nullptr, 0);
    close(output_);
    close(log_);
  }

  RankProcess(const RankProcess&) = delete;
  RankProcess& operator=(const RankProcess&) = delete;

  bool ended() {
    if (!state_.ended) waitid(P_PID, state_.pid, &end_, WEXITED | WNOHANG | WNOWAIT);
    state_.ended = end_.si_pid != 0;
    return state_.ended;
  }

  bool endedBadly() {
    if (!ended()) return false;
    if (end_.si_code == CLD_EXITED) return end_.si_status != 0;
    return !state_.killed || end_.si_status != SIGKILL;
  }

  std::vector<std::string> warnings() const {
    std::vector<std::string> texts;
    for (const LogLine& line : readLog(log_)) {
      if (line.level == NCCL_LOG_WARN) texts.push_back(line.text);
    }
    return texts;
  }

  // Empty if the rank did no wrong.
  std::string fault() {
    if (!ended()) return "was still running";
    if (endedBadly()) return end_.si_code == CLD_EXITED ? "failed" : std::string("died: ") + signalName();
    if (!output().empty()) return "printed something";
    if (!state_.anyWarningAllowed && warnings().size() > state_.warningsExpected) {
      return "logged an unexpected warning: " + warnings()[state_.warningsExpected];
    }
    return "";
  }

  std::string transcript() const {
    std::string text = output();
    const std::vector<LogLine> lines = readLog(log_);
    for (size_t i = lines.size() - std::min(lines.size(), kLogLinesShown); i < lines.size(); ++i) {
      text += (lines[i].level == NCCL_LOG_WARN ? "  WARN " : "  INFO ") + lines[i].text + "\n";
    }
    return text;
  }

 private:
  [[noreturn]] void live(Rank& rank, const JobOptions& options, const RankBody& body) const {
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    resetSignalHandlers();
    dup2(output_, STDOUT_FILENO);
    dup2(output_, STDERR_FILENO);
    captureLogIn(log_);
    setenv("NCCL_SOCKET_IFNAME", "lo", 0);
    setVariables(options.environment);
    try {
      body(rank);
    } catch (const std::exception& error) {
      fail(error.what());
    }
    std::exit(0);  // not _exit: the libraries' destructors and the leak check are part of every case
  }

  std::string output() const { return readFile("/proc/self/fd/" + std::to_string(output_)); }
  const char* signalName() const { return strsignal(end_.si_status); }

  RankState& state_;
  int output_ = makeAppendOnlyFile("output");
  int log_ = makeAppendOnlyFile("log");
  siginfo_t end_{};
};

JobResult supervise(std::deque<RankProcess>& processes, Seconds deadline) {
  const auto allEnded = [&] {
    return std::count_if(processes.begin(), processes.end(), std::mem_fn(&RankProcess::ended)) ==
           std::ssize(processes);
  };
  const auto anyFailed = [&] {
    return std::any_of(processes.begin(), processes.end(), std::mem_fn(&RankProcess::endedBadly));
  };
  const Stopwatch watch;
  while (!allEnded() && !anyFailed() && watch.elapsed() < deadline) sleepFor(1ms);
  // One rank's failure is often the echo of another's, which is about to show.
  if (anyFailed()) pollFor(scaled(300ms), allEnded);

  JobResult result;
  std::string report = "after " + show(watch.elapsed()) + " of " + show(deadline) + "\n";
  bool failed = false;
  for (size_t index = 0; index < processes.size(); ++index) {
    const std::string fault = processes[index].fault();
    failed = failed || !fault.empty();
    report += "rank " + show(index) + " " + (fault.empty() ? "ended as it should" : fault) + "\n";
    report += processes[index].transcript();
    const std::vector<std::string> warnings = processes[index].warnings();
    result.warnings.insert(result.warnings.end(), warnings.begin(), warnings.end());
  }
  if (failed) result.failure = report;
  return result;
}

}  // namespace

JobResult runJob(int ranks, const JobOptions& options, const RankBody& body) {
  EXPECT_LE(ranks, kMaxRanks);
  const size_t bytes = ranks * sizeof(RankState);
  void* shared = mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
  EXPECT(shared != MAP_FAILED);
  const std::span states(static_cast<RankState*>(shared), ranks);

  std::deque<RankProcess> processes;
  for (int index = 0; index < ranks; ++index) {
    processes.emplace_back(Rank(index, options.table, states), states[index], options, body);
  }
  JobResult result = supervise(processes, scaled(options.deadline));
  processes.clear();
  munmap(shared, bytes);
  return result;
}

void setVariables(const Variables& variables) {
  for (const auto& [name, value] : variables) {
    EXPECT((value.empty() ? unsetenv(name.c_str()) : setenv(name.c_str(), value.c_str(), 1)) == 0);
  }
}

}  // namespace nccl_ucx::test
