#include "cli/commands/plugin_arguments.h"

#include <filesystem>

#include "cli/host/nccl_conf.h"
#include "cli/host/own_plugin.h"

namespace nccl_ucx::cli {
namespace {

// dlopen does not look in the current folder, and a user who names a file there expects it to.
std::string locate(const std::string& plugin, const Vendor& vendor) {
  if (plugin.empty()) throw UsageError("the plugin's name is empty");
  if (equalIgnoringCase(plugin, "Socket") || equalIgnoringCase(plugin, "IB")) {
    throw UsageError(plugin +
                     " is built into NCCL and is not a plugin; nccl-tests-compare measures it beside ours");
  }
  std::error_code ignored;
  const bool here =
      plugin.find(".so") != std::string::npos && std::filesystem::is_regular_file(plugin, ignored);
  if (here) return std::filesystem::absolute(plugin).lexically_normal();
  return &vendor == &kAmd ? vendor.pluginFile(plugin) : plugin;  // the loader knows NCCL's names itself
}

const Vendor& chooseVendor(const std::string& library, const std::string& memory) {
  for (const Vendor* vendor : {&kNvidia, &kAmd}) {
    if (memory != vendor->memory) continue;
    if (library.empty() || library == vendor->stem) return *vendor;
    throw UsageError("--memory " + memory + " needs --library " + vendor->stem);
  }
  if (library.empty()) return vendorOfMachine();
  return library == kAmd.stem ? kAmd : kNvidia;
}

}  // namespace

PluginArguments::PluginArguments(CLI::App& command, PluginOptions& options, int defaultTimeout)
    : command_(command), options_(options), timeout_(defaultTimeout) {
  command_.add_option("--plugin", plugin_, "A path, or the X of libnccl-net-X.so (default: nccl-ucx's own)")
      ->type_name("PLUGIN");
  command_.add_option("--library", library_, "Load the plugin as this library would (default: detected)")
      ->transform(tidyWord())
      ->check(CLI::IsMember({"nccl", "rccl"}).description(""))
      ->type_name("nccl|rccl");
  addNumber(command_, "--table", table_, "Use plugin ABI version N (default: the newest)", 5, 12);
  addNumber(command_, "-T,--timeout", timeout_,
            formatted("Give up after N seconds without progress (default: %d)", defaultTimeout).c_str(), 1,
            86400, parseSeconds);
  command_.add_flag("-v,--verbose", options_.verbose, "Show the plugin's log, as NCCL_DEBUG=INFO would");
}

void PluginArguments::addDevice(const char* help) {
  command_.add_option("--device", options_.device, help)->type_name("NAME|INDEX");
}

void PluginArguments::addMemory(const char* help) {
  command_.add_option("--memory", options_.memory, help)
      ->transform(tidyWord())
      ->check(CLI::IsMember({"host", "cuda", "rocm"}).description(""))
      ->type_name("host|cuda|rocm");
  addNumber(command_, "--gpu", options_.gpu, "The GPU for CUDA or ROCm memory (default: 0)", 0, 1023);
}

void PluginArguments::addComparison() {
  command_.add_option("--against", against_, "Compare with another plugin or setting; may be repeated")
      ->type_name("PLUGIN|NAME=VALUE")
      ->allow_extra_args(false);
  command_
      .add_option("--against-device", againstDevice_, "Compare with another device, or run --against on it")
      ->type_name("DEVICE");
  addNumber(command_, "--rounds", options_.rounds,
            "Report the median of N rounds (default: 3; bench --suite: 5)", 1, 10000);
  addNumber(command_, "-c,--check", options_.checks, "Untimed passes that compare every byte (default: 1)", 0,
            1'000'000);
}

Candidate PluginArguments::rival() const {
  Candidate rival = options_.candidates[0];
  rival.device = againstDevice_;
  bool named = false;
  for (const std::string& word : against_) {
    const size_t equals = word.find('=');
    if (equals > 0 && equals < word.find('/')) {
      if (cleaned(word).starts_with("LD_")) {
        throw UsageError("--against " + word +
                         " would have no effect, since the loader reads it only at the start; "
                         "to compare two UCX builds, name a plugin that is linked to the other");
      }
      rival.settings.push_back(
          std::string(cleaned(word.substr(0, equals))).append("=").append(cleaned(word.substr(equals + 1))));
    } else if (std::exchange(named, true)) {
      throw UsageError("--against takes one plugin, and any number of NAME=VALUE");
    } else {
      rival.plugin = locate(word, *options_.vendor);
      rival.table = 0;
    }
  }
  return rival;
}

std::map<std::string, std::string> PluginArguments::apply() {
  options_.vendor = &chooseVendor(library_, options_.memory);
  options_.timeout = std::chrono::seconds(timeout_);
  options_.candidates.push_back(
      {command_.count("--plugin") ? locate(plugin_, *options_.vendor) : ownPlugin(), table_, {}});
  if (!against_.empty() || !againstDevice_.empty()) options_.candidates.push_back(rival());
  auto fromFiles = applyNcclConf(options_.vendor->stem + ".conf");
  if (options_.vendor == &kAmd) loadHip();  // before any agent is forked
  return fromFiles;
}

}  // namespace nccl_ucx::cli
