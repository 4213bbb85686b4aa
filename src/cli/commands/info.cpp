#include <sys/resource.h>

#include <algorithm>
#include <filesystem>
#include <fstream>

#include "cli/commands/commands.h"
#include "cli/commands/plugin_arguments.h"
#include "cli/control/agent.h"
#include "cli/control/inspect.h"
#include "cli/host/format.h"
#include "cli/host/nccl_conf.h"
#include "cli/host/own_plugin.h"

namespace nccl_ucx::cli {
namespace {

namespace fs = std::filesystem;

constexpr const char* kInfoExamples = R"(Examples:
  nccl-ucx info
  NCCL_IB_HCA=^mlx5_2 nccl-ucx info     see what a setting does
  nccl-ucx info --json --strict         fail on any warning)";

struct InfoReport : Inspection {
  std::string library;    // NCCL or RCCL
  std::string ncclLoads;  // the plugin that it would pick in this environment
};

// The NCCL releases that pick this table when a plugin has them all.
const char* ncclReleases(int table) {
  constexpr std::array kReleases = {"2.12",      "2.13-2.18", "2.19",      "2.20-2.23",
                                    "2.24-2.25", "2.26-2.27", "2.28-2.29", "2.30 and later"};
  return kReleases.at(table - 5);
}

void printDevice(const DeviceFinding& finding) {
  const Device& device = finding.device;
  printLine("  {:<14} {}{}", device.name, finding.kept ? "kept" : "dropped",
            finding.reason.empty() ? "" : ": " + finding.reason);
  if (!finding.kept) return;
  printLine("  {:<14} {:g} Gbit/s, {}", "", device.speed / 1e3,
            device.pciPath.empty() ? "no PCI path" : device.pciPath);
  printLine("  {:<14} GPUDirect {}", "",
            finding.gpuDirectReason.empty()
                ? (finding.gpuDirect ? "on" : "off")
                : (finding.gpuDirect ? "on: " : "off: ") + finding.gpuDirectReason);
}

void printInfo(const InfoReport& report) {
  printLine("Plugin      {} ({}{})", report.plugin.path, report.plugin.name,
            report.pluginVersion.empty() ? "" : ", nccl-ucx " + report.pluginVersion);
  if (!report.ucxPath.empty()) printLine("UCX         {} ({})", report.ucxPath, report.ucxVersion);
  if (!report.gpuVendor.empty()) printLine("GPU vendor  {}", report.gpuVendor);
  printLine("{} loads  {}", report.library, report.ncclLoads.empty() ? "no plugin" : report.ncclLoads);
  printLine("");
  printLine("Plugin ABI versions");
  for (const int table : report.plugin.tables) printLine("  v{:<3} NCCL {}", table, ncclReleases(table));

  const auto section = [](const char* title, const auto& entries, auto print) {
    if (entries.empty()) return;
    printLine("");
    printLine("{}", title);
    for (const auto& entry : entries) print(entry);
  };
  section("Devices", report.devices, printDevice);
  section("Settings", report.settings, [](const Finding& setting) {
    printLine("  {:<48} {}", setting.name + "=" + setting.value, setting.reason);
  });
  section("Ignored variables", report.ignored,
          [](const Finding& variable) { printLine("  {}: {}", variable.name, variable.reason); });
}

Json deviceJson(const DeviceFinding& finding) {
  Json json;
  json["name"] = finding.device.name;
  json["kept"] = finding.kept;
  json["reason"] = orNull(finding.reason);
  if (!finding.kept) return json;
  json["speedMbps"] = finding.device.speed;
  json["pciPath"] = orNull(finding.device.pciPath);
  json["cudaMemory"] = finding.device.cuda;
  json["gpuDirect"] = finding.gpuDirect;
  json["gpuDirectReason"] = orNull(finding.gpuDirectReason);
  return json;
}

void addMembers(Json& json, const InfoReport& report) {
  json["plugin"]["path"] = orNull(report.plugin.path);
  json["plugin"]["name"] = orNull(report.plugin.name);
  json["plugin"]["version"] = orNull(report.pluginVersion);
  json["ucx"]["path"] = orNull(report.ucxPath);
  json["ucx"]["version"] = orNull(report.ucxVersion);
  json["gpuVendor"] = orNull(report.gpuVendor);
  json["library"] = report.library;
  json["ncclLoads"] = orNull(report.ncclLoads);
  json["devices"] = json["tables"] = json["settings"] = json["ignored"] = Json::array();
  for (const DeviceFinding& device : report.devices) json["devices"].push_back(deviceJson(device));
  for (const int table : report.plugin.tables)
    json["tables"].push_back({{"version", table}, {"nccl", ncclReleases(table)}});
  for (const Finding& setting : report.settings) {
    json["settings"].push_back(
        {{"name", setting.name}, {"value", setting.value}, {"source", setting.reason}});
  }
  for (const Finding& variable : report.ignored)
    json["ignored"].push_back({{"name", variable.name}, {"reason", variable.reason}});
}

// The libraries that NCCL would try in this environment, in its order.
std::vector<Candidate> ncclChoices(const Vendor& vendor) {
  const std::string list = variable("NCCL_NET_PLUGIN");
  if (list.empty()) return {{"lib" + vendor.stem + "-net.so"}};
  std::vector<Candidate> choices;
  if (equalIgnoringCase(list, "none")) return choices;
  for (const std::string_view name : split(list, ','))
    choices.push_back({&vendor == &kAmd ? vendor.pluginFile(std::string(name)) : std::string(name)});
  return choices;
}

// The first that loads and that NCCL_NET allows. They are the node's candidates from 1 on.
std::optional<Loaded> ncclPick(Node& node, size_t choices) {
  const std::string wanted = variable("NCCL_NET");
  std::optional<Loaded> first;
  for (size_t i = 1; i <= choices; ++i) {
    try {
      Agent agent(node, {static_cast<int>(i)}, false);
      Loaded loaded = Agent::replies<Loaded>({&agent}, "loading")[0];
      if (wanted.empty() || equalIgnoringCase(wanted, loaded.name)) return loaded;
      if (!first) first = loaded;
    } catch (const std::runtime_error&) {
      // NCCL passes over it too.
    }
  }
  return first;
}

// How to make the library load the plugin at this path.
std::string cureFor(const fs::path& path, const Vendor& vendor) {
  const std::string file = path.filename();
  const bool isNamed = file.starts_with("libnccl-net-") || file.starts_with("librccl-net-");
  if (!isNamed || !file.ends_with(".so")) return "set NCCL_NET_PLUGIN=" + path.string();
  const std::string name = fs::path(file.substr(std::size("libnccl-net"))).stem();
  const std::string sought = vendor.pluginFile(name);
  std::error_code ignored;
  const bool isThere = fs::equivalent(path.parent_path() / sought, path, ignored);
  return (isThere ? "" : "link " + sought + " to it, ") + "put " + path.parent_path().string() +
         " first in LD_LIBRARY_PATH and set NCCL_NET_PLUGIN=" + name;
}

void checkSelection(const InfoReport& report, const Vendor& vendor) {
  const std::string& path = report.plugin.path;
  const std::string chosen = variable("NCCL_NET_PLUGIN");
  const std::string cure =
      (path == ownPlugin() ? "start the job with `nccl-ucx run`, or " : "") + cureFor(path, vendor);
  std::error_code ignored;
  if (report.ncclLoads.empty()) {
    const std::string cause = chosen.empty() ? "no lib" + vendor.stem + "-net.so on the library path loads"
                                             : "NCCL_NET_PLUGIN=" + chosen + " names none that loads";
    console::warn(vendor.library + " would load no plugin, since " + cause + "; " + cure);
  } else if (!fs::equivalent(report.ncclLoads, path, ignored)) {
    const std::string cause =
        chosen.empty() ? "it comes first on the library path" : "of NCCL_NET_PLUGIN=" + chosen;
    console::warn(vendor.library + " would load " + report.ncclLoads + " and not this plugin, because " +
                  cause + "; " + cure);
  } else if (chosen.find_first_of("/,") != std::string::npos || chosen.ends_with(".so")) {
    const char* release = chosen.find(',') != std::string::npos ? "2.27" : "2.21";
    console::note(
        formatted("this form of NCCL_NET_PLUGIN needs %s %s or later", vendor.library.c_str(), release));
  }

  const std::string network = variable("NCCL_NET");
  if (!network.empty() && !equalIgnoringCase(network, report.plugin.name)) {
    console::warn("NCCL_NET=" + network + " makes " + vendor.library +
                  " pass this plugin over; set NCCL_NET=" + report.plugin.name);
  }
}

// NCCL passes over these slips in silence.
void checkConfFiles(const std::map<std::string, std::string>& fromFiles, const Vendor& vendor) {
  const std::string chosen = variable("NCCL_CONF_FILE");
  if (!chosen.empty() && !std::ifstream(chosen))
    console::warn("NCCL_CONF_FILE=" + chosen + " cannot be read, so it sets nothing; correct it or unset it");
  for (const auto& [name, file] : fromFiles) {
    if (cleaned(name).starts_with('#')) continue;
    if (std::ranges::all_of(name, [](unsigned char c) { return std::isalnum(c) || c == '_'; })) continue;
    console::warn(
        formatted("%s: %s takes all of '%s' for a name, so that line has no effect; write NAME=VALUE, "
                  "with no space, `export` or byte order mark",
                  file.c_str(), vendor.library.c_str(), name.c_str()));
  }
}

void checkLockedMemory(const InfoReport& report) {
  // Registration pins NCCL's buffers, some megabytes for each of hundreds of connections.
  constexpr rlim_t kEnough = rlim_t{16} << 30;
  rlimit limit{};
  getrlimit(RLIMIT_MEMLOCK, &limit);
  // RDMA ports are called DEVICE:PORT. A low limit can also keep UCX from listing them.
  std::error_code ignored;
  const bool rdma = fs::directory_iterator("/sys/class/infiniband", ignored) != fs::directory_iterator() ||
                    std::ranges::any_of(report.devices, [](const DeviceFinding& one) {
                      return one.kept && one.device.name.find(':') != std::string::npos;
                    });
  if (!rdma || limit.rlim_cur >= kEnough) return;
  console::warn(formatted(
      "`ulimit -l` is %lu KiB, and RDMA pins more memory than that; make it unlimited (in limits.conf, "
      "with LimitMEMLOCK=infinity for slurmd, or with --ulimit memlock=-1 for a container)",
      limit.rlim_cur >> 10));
}

void runInfo(const PluginOptions& options, const std::map<std::string, std::string>& fromFiles,
             InfoReport& report) {
  const std::vector<Candidate> choices = ncclChoices(*options.vendor);
  report.library = options.vendor->library;
  NodeSetup setup{options.candidates, options.timeout};
  setup.candidates.insert(setup.candidates.end(), choices.begin(), choices.end());
  Node node(setup);
  try {
    inspect(node, options.verbose, report);
  } catch (const std::runtime_error& error) {
    // What was learnt before the plugin gave up is what the user needs most.
    if (report.plugin.path.empty()) throw;
    console::fail(error.what());
  }
  if (const auto pick = ncclPick(node, choices.size())) report.ncclLoads = pick->path;
  for (Finding& setting : report.settings) {
    const auto file = fromFiles.find(setting.name);
    if (file != fromFiles.end() && setting.reason == "environment") setting.reason = file->second;
  }
  printInfo(report);
  if (report.pluginVersion.empty())
    console::note("only nccl-ucx's plugin reports reasons and settings; -v shows this one's own log");
  checkSelection(report, *options.vendor);
  checkConfFiles(fromFiles, *options.vendor);
  checkLockedMemory(report);
}

class InfoCommand final : public Command {
 public:
  explicit InfoCommand(CLI::App& program)
      : Command(program, "info", "Show the plugin, devices and settings that a job would get here",
                kInfoExamples) {}

  void prepare() override { fromFiles_ = arguments_.apply(); }
  void run() override { runInfo(options_, fromFiles_, report_); }
  void addJson(Json& document) const override { addMembers(document, report_); }

 private:
  PluginOptions options_;
  PluginArguments arguments_{app, options_};
  std::map<std::string, std::string> fromFiles_;
  InfoReport report_;
};

}  // namespace

std::unique_ptr<Command> makeInfo(CLI::App& program) {
  return std::make_unique<InfoCommand>(program);
}

}  // namespace nccl_ucx::cli
