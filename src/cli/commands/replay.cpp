#include "cli/commands/commands.h"
#include "cli/commands/plugin_arguments.h"
#include "cli/replay/run.h"

namespace nccl_ucx::cli {
namespace {

constexpr const char* kReplayExamples = R"(Examples:
  NCCL_NET_UCX_TRACE=trace.%h.%p.json srun ./job    record, and then
  nccl-ucx replay trace.*.json
  nccl-ucx replay trace.*.json --against NCCL_NET_UCX_FLOWS=1)";

class ReplayCommand final : public Command {
 public:
  explicit ReplayCommand(CLI::App& program)
      : Command(program, "replay", "Send a recorded job's traffic again, to try another setting",
                kReplayExamples) {
    app.add_option("FILE", files_, "The traces of all the job's processes")->required()->type_name("");
    arguments_.addDevice("The device (default: the recorded one, or else the first)");
    arguments_.addComparison();
  }

  void prepare() override { arguments_.apply(); }
  void run() override { runReplay(files_, options_, report_); }
  void addJson(Json& document) const override { addMembers(document, report_); }

 private:
  std::vector<std::string> files_;
  PluginOptions options_;
  PluginArguments arguments_{app, options_};
  ReplayReport report_;
};

}  // namespace

std::unique_ptr<Command> makeReplay(CLI::App& program) {
  return std::make_unique<ReplayCommand>(program);
}

}  // namespace nccl_ucx::cli
