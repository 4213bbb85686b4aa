#include <cstdio>

#include "cli/commands/commands.h"
#include "cli/host/job_environment.h"

namespace nccl_ucx::cli {
namespace {

constexpr const char* kEnvExamples = R"text(Examples:
  eval "$(nccl-ucx env)"     every later job of this shell uses the plugin)text";

std::string quotedForShell(const std::string& text) {
  std::string quoted = "'";
  for (const char c : text) quoted += c == '\'' ? "'\\''" : std::string(1, c);
  return quoted + "'";
}

class EnvCommand final : public Command {
 public:
  explicit EnvCommand(CLI::App& program)
      : Command(program, "env", "Print what `run` sets, for a shell", kEnvExamples) {}

  void run() override {
    variables_ = jobEnvironment();
    if (json) return;
    // Not through the console, which would change the odd bytes of a path.
    for (const auto& [name, value] : variables_)
      std::printf("export %s=%s\n", name.c_str(), quotedForShell(value).c_str());
  }

  void addJson(Json& document) const override {
    Json& environment = document["environment"] = Json::object();
    for (const auto& [name, value] : variables_) environment[name] = value;
  }

 private:
  Variables variables_;
};

}  // namespace

std::unique_ptr<Command> makeEnv(CLI::App& program) {
  return std::make_unique<EnvCommand>(program);
}

}  // namespace nccl_ucx::cli
