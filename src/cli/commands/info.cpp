#include <sys/resource.h>

#include <algorithm>
#include <filesystem>
#include <fstream>

#include "base/text.h"
#include "cli/bench/text.h"
#include "cli/commands/commands.h"
#include "cli/control/agent.h"
#include "cli/control/inspect.h"
#include "cli/host/console.h"
#include "cli/host/nccl_conf.h"

namespace nccl_ucx::cli {
namespace {

namespace fs = std::filesystem;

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
  const std::string cure = cureFor(path, vendor);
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
void checkConfFiles(const Options& options) {
  const std::string chosen = variable("NCCL_CONF_FILE");
  if (!chosen.empty() && !std::ifstream(chosen))
    console::warn("NCCL_CONF_FILE=" + chosen + " cannot be read, so it sets nothing; correct it or unset it");
  for (const auto& [name, file] : options.fromFiles) {
    if (cleaned(name).starts_with('#')) continue;
    if (std::ranges::all_of(name, [](unsigned char c) { return std::isalnum(c) || c == '_'; })) continue;
    console::warn(
        formatted("%s: %s takes all of '%s' for a name, so that line has no effect; write NAME=VALUE, "
                  "with no space, `export` or byte order mark",
                  file.c_str(), options.vendor->library.c_str(), name.c_str()));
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

}  // namespace

void info(const Options& options, InfoReport& report) {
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
    const auto file = options.fromFiles.find(setting.name);
    if (file != options.fromFiles.end() && setting.reason == "environment") setting.reason = file->second;
  }
  printInfo(report);
  checkSelection(report, *options.vendor);
  checkConfFiles(options);
  checkLockedMemory(report);
}

}  // namespace nccl_ucx::cli
