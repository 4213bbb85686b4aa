#include <unistd.h>

#include <cstdlib>

#include "base/status.h"
#include "cli/commands/commands.h"
#include "cli/host/console.h"
#include "cli/host/job_environment.h"

namespace nccl_ucx::cli {
namespace {

constexpr const char* kRunExamples = R"(The options are followed by [--] COMMAND [ARGUMENT...].

Examples:
  nccl-ucx run -- torchrun --nnodes 2 train.py
  nccl-ucx run nccl-ucx info        see what such a job would get)";

class RunCommand final : public Command {
 public:
  explicit RunCommand(CLI::App& program)
      : Command(program, "run", "Run a command whose NCCL or RCCL uses the plugin", kRunExamples) {
    app.remove_option(app.get_option("--json"));
  }

  bool takesProgram() const override { return true; }

  void prepare() override {
    if (!*program) throw UsageError("name a command to run; see `nccl-ucx run --help`");
  }

  void run() override {
    for (const auto& [name, value] : jobEnvironment()) setenv(name.c_str(), value.c_str(), /*overwrite=*/1);
    if (strict && !console::warnings().empty())
      throw std::runtime_error("--strict does not let a variable be overridden; unset it");
    execvp(*program, program);
    const int error = errno;
    console::fail(systemError(std::string("cannot run ") + *program, error).what());
    _exit(error == ENOENT ? 127 : 126);  // as a shell does
  }

  void addJson(Json& /*document*/) const override {}
};

}  // namespace

std::unique_ptr<Command> makeRun(CLI::App& program) {
  return std::make_unique<RunCommand>(program);
}

}  // namespace nccl_ucx::cli
