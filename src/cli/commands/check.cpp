#include <algorithm>

#include "cli/commands/commands.h"
#include "cli/commands/plugin_arguments.h"
#include "cli/control/inspect.h"
#include "cli/control/pair.h"
#include "cli/control/traffic.h"
#include "cli/host/format.h"

namespace nccl_ucx::cli {
namespace {

constexpr const char* kCheckExamples = R"(Examples:
  nccl-ucx check
  nccl-ucx check --device mlx5_0:1 --memory cuda
  nccl-ucx check --strict || exit 1     in a Slurm prolog)";

// Sizes on both sides of where transports change their method, and odd ones, which expose a lost tail.
constexpr std::array<uint64_t, 10> kSizes = {0, 1, 8, 1000, 4096, 32771, 65536, 524288, 1048576, 4194301};
constexpr int kConnections = 2;
constexpr int kDepth = 4;
constexpr uint64_t kMessages = 6;  // more than the depth, so that slots are reused

struct DeviceCheck {
  std::string device;
  std::string memory;
  uint64_t messages = 0;
  uint64_t bytes = 0;
  std::string error{};
};

struct CheckReport {
  std::vector<Participant> participants;
  std::vector<DeviceCheck> checks;
};

void to_json(Json& json, const DeviceCheck& check) {
  json["device"] = check.device;
  json["memory"] = check.memory;
  json["messages"] = check.messages;
  json["bytes"] = check.bytes;
  json["error"] = orNull(check.error);
}

void printCheck(const DeviceCheck& check) {
  const std::string verdict = check.error.empty()
                                  ? fmt::format("ok ({} messages, {})", check.messages, sizeText(check.bytes))
                                  : "FAILED";
  printLine("{:<14} {} memory  {}", check.device, check.memory, verdict);
}

void transfer(Pair& pair, DeviceCheck& result) {
  pair.open(kConnections, kConnections, kDepth * slotBytes(kSizes.back()));
  for (const uint64_t bytes : kSizes) {
    const uint64_t wrong =
        pair.run({Pattern::BothWays, bytes, kConnections, kDepth}, kMessages, 0, true).wrongBytes;
    if (wrong > 0)
      throw std::runtime_error(formatted("%lu wrong bytes arrived in messages of %lu bytes", wrong, bytes));
    const uint64_t messages = kMessages * kConnections * 2;
    result.messages += messages;
    result.bytes += messages * bytes;
  }
  pair.close();
  pair.finish();
}

// A NIC may take GPU memory on a node whose GPUs this process cannot use, as in a prolog.
bool hasGpu(Node& node, const PluginOptions& options) {
  try {
    Agent agent(node, {}, false);
    Agent::replies<Loaded>({&agent}, "loading the plugin");
    Agent::askAll<Devices>({&agent}, Init{options.gpu, options.vendor == &kAmd}, "opening the GPU");
    return true;
  } catch (const std::runtime_error& error) {
    console::warn(options.vendor->runtime + " memory was not checked: " + error.what());
    return false;
  }
}

DeviceCheck checkDevice(Node& node, PluginOptions options, const DeviceChoice& choice,
                        const std::string& memory) {
  // By index, since ports may share a name.
  if (options.device.empty()) options.device = std::to_string(choice.members[0]);
  options.memory = memory;
  options.pin = false;
  DeviceCheck result{choice.device.name, memory};
  try {
    Pair pair(node, node, 0, options);
    transfer(pair, result);
  } catch (const std::runtime_error& error) {
    result.error = error.what();
    console::fail(result.device + " with " + memory + " memory: " + result.error);
  }
  return result;
}

void runCheck(const PluginOptions& options, CheckReport& report) {
  Node node({options.candidates, options.timeout});
  Inspection info;
  inspect(node, options.verbose, info);
  report.participants = {describe(info.plugin, options.candidates[0], "")};
  printParticipants(report.participants);

  std::vector<Device> devices;
  std::vector<DeviceChoice> choices;
  for (const DeviceFinding& finding : info.devices) {
    if (!finding.kept) continue;
    choices.push_back({{static_cast<int>(devices.size())}, finding.device});
    devices.push_back(finding.device);
  }
  if (!options.device.empty()) choices = {chooseDevice(devices, options.device, node.name)};

  const auto takesGpu = [](const DeviceChoice& choice) { return choice.device.cuda; };
  const bool gpuToo =
      options.memory.empty() && std::ranges::any_of(choices, takesGpu) && hasGpu(node, options);
  for (const DeviceChoice& choice : choices) {
    std::vector<std::string> memories{options.memory.empty() ? "host" : options.memory};
    if (gpuToo && takesGpu(choice)) memories.push_back(options.vendor->memory);
    for (const std::string& memory : memories)
      printCheck(report.checks.emplace_back(checkDevice(node, options, choice, memory)));
  }
}

class CheckCommand final : public Command {
 public:
  explicit CheckCommand(CLI::App& program)
      : Command(program, "check", "Test that each device of this node delivers correct data",
                kCheckExamples) {
    arguments_.addDevice("Check only this device; A+B fuses two (default: all)");
    arguments_.addMemory("Check only this memory (default: all that a device supports)");
  }

  void prepare() override { arguments_.apply(); }
  void run() override { runCheck(options_, report_); }

  void addJson(Json& document) const override {
    document["plugins"] = report_.participants;
    document["checks"] = report_.checks;
  }

 private:
  PluginOptions options_;
  PluginArguments arguments_{app, options_, /*defaultTimeout=*/20};
  CheckReport report_;
};

}  // namespace

std::unique_ptr<Command> makeCheck(CLI::App& program) {
  return std::make_unique<CheckCommand>(program);
}

}  // namespace nccl_ucx::cli
