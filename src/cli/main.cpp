#include <fcntl.h>
#include <sys/resource.h>
#include <unistd.h>

#include <csignal>
#include <cstdio>

#include "cli/commands/commands.h"
#include "cli/host/console.h"

namespace nccl_ucx::cli {
namespace {

constexpr const char* kMainFooter = R"(Examples:
  nccl-ucx run -- torchrun ...  run a job through the plugin
  nccl-ucx check                test this node
  srun -N 8 nccl-ucx bench      test the links between eight nodes
  nccl-ucx top                  see why a running job is slow
  nccl-ucx bench --help         list a subcommand's options

Exit status: 0 passed, perhaps with warnings; 1 failed; 2 a mistake on the command line.)";

// CLI11 would list beside each option all those that it excludes.
struct BriefHelp : CLI::Formatter {
  std::string make_option_opts(const CLI::Option* option) const override {
    return option->get_items_expected_max() == 0 ? "" : " " + option->get_type_name();
  }
};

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

class Program {
 public:
  Program()
      : app_("Checks, measures and monitors the network of NCCL jobs. It needs no GPU, NCCL or MPI.",
             "nccl-ucx") {
    app_.footer(kMainFooter)->require_subcommand(0, 1);
    app_.formatter(std::make_shared<BriefHelp>())->get_formatter()->column_width(31);
    app_.add_flag("--json")->group("");  // it may come before the subcommand too
    app_.set_version_flag("--version", "nccl-ucx " NCCL_UCX_VERSION);
    for (const auto make : kCommands) commands_.push_back(make(app_));
  }

  int run(int argc, char** argv) {
    argc = setProgramAside(argc, argv);
    // Known even if the rest is wrong, so that a script always gets its document.
    const bool json = std::find(argv + 1, argv + argc, std::string_view("--json")) != argv + argc;
    int exitCode = kFailed;
    try {
      if (!parse(argc, argv)) return kPassed;
      exitCode = runCommand(json);
    } catch (const UsageError& error) {
      console::fail(error.what());
      exitCode = kBadUsage;
    } catch (const std::exception& error) {
      console::fail(error.what());
    }

    // A launcher merges the ranks' output, and rank 0 has the results.
    const bool follower = command_ && command_->launch && command_->launch->rank > 0;
    if (json && !follower) printJson(exitCode);
    if (std::fflush(stdout) != 0 || std::ferror(stdout)) {
      console::fail("cannot write to standard output");
      return kFailed;
    }
    return exitCode;
  }

 private:
  // Returns how many of the words are ours.
  int setProgramAside(int argc, char** argv) {
    for (const auto& command : commands_) {
      if (!command->takesProgram()) continue;
      command->program = argv + argc;
      if (argc < 2 || command->app.get_name() != argv[1]) continue;
      char** const end = std::find_if(argv + 2, argv + argc, [](std::string_view word) {
        return word == "--" || !word.starts_with('-');
      });
      command->program = *end && *end == std::string_view("--") ? end + 1 : end;
      return static_cast<int>(end - argv);
    }
    return argc;
  }

  // False if it printed help or the version.
  bool parse(int argc, char** argv) {
    try {
      app_.parse(argc, argv);
    } catch (const CLI::Success& request) {
      app_.exit(request);
      return false;
    } catch (const CLI::ParseError& error) {
      identify();
      const std::string name = command_ ? command_->app.get_name() + " " : "";
      throw UsageError(formatted("%s; see `nccl-ucx %s--help`", error.what(), name.c_str()));
    }
    identify();
    if (command_) return true;
    std::vector<std::string> names;
    names.reserve(commands_.size());
    for (const auto& command : commands_) names.push_back(command->app.get_name());
    throw UsageError("name a subcommand: " + joined(names, ", ") + "; see `nccl-ucx --help`");
  }

  // Also after a mistake, so that only rank 0 prints a document.
  void identify() {
    for (const auto& command : commands_) {
      if (app_.got_subcommand(&command->app)) command_ = command.get();
    }
    if (command_) command_->launch = command_->findLaunch();
  }

  int runCommand(bool json) {
    command_->json = json;
    if (json) console::silence();
    // Another program gets the process as its caller left it.
    if (!command_->takesProgram()) {
      fillClosedStreams();
      raiseDescriptorLimit();
      std::signal(SIGCHLD, SIG_DFL);  // a caller that ignores it would hide how an agent ended
    }
    command_->prepare();
    started_ = true;
    command_->run();
    return console::errors().empty() && (!command_->strict || console::warnings().empty()) ? kPassed
                                                                                           : kFailed;
  }

  void printJson(int exitCode) const {
    Json document;
    document["command"] = command_ ? Json(command_->app.get_name()) : Json();
    document["version"] = NCCL_UCX_VERSION;
    document["ok"] = exitCode == kPassed;
    document["warnings"] = console::warnings();
    document["errors"] = console::errors();
    if (started_) command_->addJson(document);
    std::puts(document.dump(2, ' ', /*ensure_ascii=*/true, Json::error_handler_t::replace).c_str());
  }

  CLI::App app_;
  std::vector<std::unique_ptr<Command>> commands_;
  Command* command_ = nullptr;
  bool started_ = false;
};

}  // namespace

}  // namespace nccl_ucx::cli

int main(int argc, char** argv) {
  return nccl_ucx::cli::Program().run(argc, argv);
}
