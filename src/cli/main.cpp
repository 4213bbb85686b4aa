#include <fcntl.h>
#include <sys/resource.h>
#include <unistd.h>

#include <csignal>
#include <cstdio>

#include "cli/bench/json.h"
#include "cli/commands/commands.h"
#include "cli/host/console.h"
#include "cli/host/nccl_conf.h"

namespace nccl_ucx::cli {
namespace {

// As NCCL does: some plugins take a descriptor for each connection.
void raiseDescriptorLimit() {
  rlimit limit{};
  getrlimit(RLIMIT_NOFILE, &limit);
  limit.rlim_cur = limit.rlim_max;
  setrlimit(RLIMIT_NOFILE, &limit);
}

// Otherwise a socket would take the place of a stream that the caller closed, and get its output.
void fillClosedStreams() {
  for (const int stream : {STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO}) {
    if (fcntl(stream, F_GETFD) < 0) open("/dev/null", O_RDONLY);
  }
}

void dispatch(const Options& options, Report& report) {
  if (options.json) console::silence();
  fillClosedStreams();
  raiseDescriptorLimit();
  std::signal(SIGCHLD, SIG_DFL);           // a caller that ignores it would hide how an agent ended
  if (options.vendor == &kAmd) loadHip();  // before any agent is forked
  if (options.command == "info") info(options, report.emplace<InfoReport>());
  if (options.command == "check") check(options, report.emplace<CheckReport>());
  if (options.command == "bench") bench(options, report.emplace<BenchReport>());
  if (options.command == "replay") replay(options, report.emplace<ReplayReport>());
}

int run(int argc, char** argv) {
  Options options;
  Report report;
  int exitCode = kFailed;
  try {
    if (!parseOptions(argc, argv, options)) return kPassed;
    options.fromFiles = applyNcclConf(options.vendor->stem + ".conf");
    dispatch(options, report);
    if (console::errors().empty() && (!options.strict || console::warnings().empty())) exitCode = kPassed;
  } catch (const UsageError& error) {
    console::fail(error.what());
    exitCode = kBadUsage;
  } catch (const std::exception& error) {
    console::fail(error.what());
  }

  // A launcher merges the ranks' output, and rank 0 has the bench's results.
  const bool follower = options.launch && options.launch->rank > 0;
  if (options.json && !follower) printJson(options.command, report, exitCode);
  if (std::fflush(stdout) != 0 || std::ferror(stdout)) {
    console::fail("cannot write to standard output");
    return kFailed;
  }
  return exitCode;
}

}  // namespace
}  // namespace nccl_ucx::cli

int main(int argc, char** argv) {
  return nccl_ucx::cli::run(argc, argv);
}
