#include "base/settings.h"

#include <unistd.h>

#include <algorithm>
#include <array>
#include <type_traits>

#include "base/findings.h"
#include "base/log.h"
#include "base/nccl_variables.h"
#include "base/protocols.h"
#include "base/status.h"
#include "base/text.h"

namespace nccl_ucx {
namespace {

constexpr std::string_view kPrefix = "NCCL_NET_UCX_";
constexpr int64_t kWeek = 7 * 24 * 3600;

// In the order of their enumerators.
constexpr std::array kGpuMemories{"auto", "off", "staged"};
constexpr std::array kLossResponses{"error", "wait"};

template <auto Member, class Value>
bool store(Settings& settings, const Value& value) {
  settings.*Member = static_cast<std::remove_reference_t<decltype(settings.*Member)>>(value);
  return true;
}

template <auto Member>
bool text(std::string_view value, Settings& settings) {
  return store<Member>(settings, value);
}

template <auto Member>
bool flag(std::string_view value, Settings& settings) {
  const auto parsed = parseFlag(value);
  return parsed && store<Member>(settings, *parsed);
}

template <auto Member, int64_t Least, int64_t Most, auto Parse = parseInteger>
bool number(std::string_view value, Settings& settings) {
  const auto parsed = Parse(value);
  return parsed && *parsed >= Least && *parsed <= Most && store<Member>(settings, *parsed);
}

template <auto Member, const auto& Names>
bool choice(std::string_view value, Settings& settings) {
  const auto found = std::ranges::find_if(Names, [&](auto name) { return equalIgnoringCase(name, value); });
  return found != Names.end() && store<Member>(settings, found - Names.begin());
}

bool requirements(std::string_view value, Settings& settings) {
  for (const std::string_view entry : split(value, ',')) {
    for (const std::string_view word : split(cleaned(entry), ' ')) {
      if (equalIgnoringCase(word, "rdma")) {
        settings.requiresRdma = true;
      } else if (equalIgnoringCase(word, "gpudirect")) {
        settings.requiresGpuDirect = true;
      } else if (!equalIgnoringCase(word, "none")) {
        return false;
      }
    }
  }
  return true;
}

bool peerTimeout(std::string_view value, Settings& settings) {
  return equalIgnoringCase(value, "auto") ||
         number<&Settings::peerTimeout, 2, 24 * 3600, parseSeconds>(value, settings);
}

bool compression(std::string_view value, Settings& settings) {
  const std::optional<bool> isOn = parseFlag(value);
  settings.compression = !isOn ? Compression::Auto : *isOn ? Compression::On : Compression::Off;
  return isOn || equalIgnoringCase(value, "auto");
}

bool portRange(std::string_view value, Settings& settings) {
  const auto parsed = PortRange::parse("NCCL_NET_UCX_PORT_RANGE", value);
  if (parsed) settings.portRange = *parsed;
  return parsed.has_value();
}

constexpr Setting kSettings[] = {
    {"NCCL_NET_UCX_COMPRESSION", "auto", compression, "auto, on or off",
     "Lossless [compression](networks.md#compression-sockets-and-threads) of what this rank sends over TCP. "
     "`auto` compresses only while that delivers messages faster."},
    {"NCCL_NET_UCX_GPU_MEMORY", "auto", choice<&Settings::gpuMemory, kGpuMemories>, "auto, off or staged",
     "`auto` uses [GPUDirect](rdma.md#gpu-memory) where it can. With `off`, NCCL copies through host memory. "
     "With `staged`, the plugin does the copying."},
    {"NCCL_NET_UCX_REQUIRE", "", requirements, "a list of rdma and gpudirect, or none",
     "With `rdma`, start-up fails instead of falling back to TCP. With `gpudirect`, it fails if any device "
     "lacks GPUDirect. Set `NCCL_NET=UCX` too, or NCCL falls back to its own transport."},
    {"NCCL_NET_UCX_PEER_TIMEOUT", "auto", peerTimeout, "a time from 2s to 24h, or auto",
     "How long nothing may pass before a peer counts as lost. `auto` is 5 minutes on TCP, and 30 s on RDMA."},
    {"NCCL_NET_UCX_ON_PEER_LOSS", "error", choice<&Settings::onPeerLoss, kLossResponses>, "error or wait",
     "Whether requests to a lost peer fail, or [stay pending](failover.md#when-a-rank-dies) for "
     "`ncclCommShrink`."},
    {"NCCL_NET_UCX_FAILOVER", "off", flag<&Settings::failover>, "on or off",
     "Whether connections [move to another NIC](failover.md) when their link is lost."},
    {"NCCL_NET_UCX_STALL_WARNING", "300s", number<&Settings::stallWarning, 0, kWeek, parseSeconds>,
     "a time up to 168h, or 0 for never",
     "How long a request or a new connection may wait before the plugin warns, once, that it is stalled."},
    {"NCCL_NET_UCX_COUNTERS", "on", flag<&Settings::counters>, "on or off",
     "Keeps the live counters that [`nccl-ucx top`](monitoring.md) shows."},
    {"NCCL_NET_UCX_JOB_ID", "", text<&Settings::jobId>, "a name",
     "Names the job in `top`, its metrics and traces, in place of the id from Slurm, PBS, LSF or torchrun."},
    {"NCCL_NET_UCX_TRACE", "", text<&Settings::trace>, "a file name",
     "Records every transfer as Chrome trace JSON. `%h` becomes the host name and `%p` the process id."},
    {"NCCL_NET_UCX_FLOWS", "4", number<&Settings::flows, 1, 16>, "a number from 1 to 16",
     "The number of TCP sockets or RDMA queue pairs that share a communicator's incoming connections from "
     "one peer. Striping each connection over several multiplies it."},
    {"NCCL_NET_UCX_EAGER_WINDOW", "8M", number<&Settings::eagerWindow, 64 << 10, 1 << 30, parseBytes>,
     "a size from 64K to 1G",
     "How much data one peer may send before the receives for it are posted. The receiver buffers that "
     "data."},
    {"NCCL_NET_UCX_EAGER_BUDGET", "32M", number<&Settings::eagerBudget, 0, int64_t{64} << 30, parseBytes>,
     "a size up to 64G",
     "The limit on such data from all of a process's peers together, beyond 128K for each. It is raised to "
     "at least one window."},
    {"NCCL_NET_UCX_PORT_RANGE", "", portRange, "two ports, such as 61000-61999",
     "The range of TCP ports that the plugin and its UCX listen on, for a [firewall](networks.md#firewalls). "
     "If unset, the kernel chooses."},
};

void apply(const Setting& setting, const Environment& environment, Settings& settings) {
  const std::string name(setting.name);
  const std::string given(valueOf(environment, name));
  const std::string value(given.empty() ? setting.fallback : given);
  if (!value.empty() && !setting.parse(value, settings)) {
    throw Error(Status::InvalidUsage, formatted("%s=%.100s is not valid: use %s", name.c_str(), value.c_str(),
                                                std::string(setting.accepted).c_str()));
  }
  findings::setting(name, value, given.empty() ? "default" : "environment");
}

// The setting that a variable was probably meant to be, or null.
const Setting* intendedSetting(std::string_view variable) {
  constexpr size_t kLongestName = 100;
  constexpr size_t kSlip = 2;
  const std::string name = lowered(variable.substr(0, kLongestName));
  if (name.find("ucx") == std::string::npos && !name.starts_with("nccl")) return nullptr;
  const bool underOurPrefix = name.starts_with(lowered(kPrefix));
  const Setting* nearest = nullptr;
  size_t least = underOurPrefix ? SIZE_MAX : kSlip + 1;
  for (const Setting& setting : kSettings) {
    if (setting.name == variable) return nullptr;
    const std::string known = lowered(setting.name);
    const std::string misplaced = "nccl_ucx_" + known.substr(kPrefix.size());
    const size_t distance = name == misplaced ? 0 : editDistance(name, known);
    if (distance < least) {
      least = distance;
      nearest = &setting;
    }
  }
  return nearest;
}

void warnOfIdleVariables(const Environment& environment) {
  for (const auto& [name, value] : environment) {
    if (name == "NCCL_NET_UCX_PATH") {
      findings::ignored(name, "the transport now chooses the protocol; unset it", /*warn=*/true);
    } else if (const Setting* intended = intendedSetting(name)) {
      log::warn("%.100s is not a setting; did you mean %s?", name.c_str(),
                std::string(intended->name).c_str());
    }
  }
  if (parseFlag(valueOf(environment, "NCCL_COLLNET_ENABLE")).value_or(false)) {
    findings::ignored("NCCL_COLLNET_ENABLE", "this plugin has no SHARP", /*warn=*/true);
  }
}

void checkStaging(const Environment& environment) {
  if (!excludesProtocol(environment, "LL128")) {
    throw Error(Status::InvalidUsage,
                "NCCL_NET_UCX_GPU_MEMORY=staged would corrupt data under NCCL's LL128 protocol: set "
                "NCCL_PROTO=^LL128 (under RCCL, Simple), with no spaces or quotes, on every rank");
  }
}

}  // namespace

Environment processEnvironment() {
  Environment environment;
  for (char** entry = environ; entry && *entry; ++entry) {
    const std::string_view text = *entry;
    const size_t equals = text.find('=');
    if (equals != std::string_view::npos)
      environment.emplace(text.substr(0, equals), text.substr(equals + 1));
  }
  return environment;
}

std::string_view valueOf(const Environment& environment, std::string_view name) {
  const auto found = environment.find(name);
  return found == environment.end() ? std::string_view() : cleaned(found->second);
}

std::span<const Setting> settingsTable() {
  return kSettings;
}

Settings parseSettings(const Environment& environment) {
  warnOfIdleVariables(environment);
  Settings settings;
  for (const Setting& setting : kSettings) apply(setting, environment, settings);
  readNcclVariables(environment, settings);
  if (valueOf(environment, "NCCL_NET_UCX_FAILOVER").empty()) settings.failover = settings.ibPortFailover;
  if (settings.gpuMemory == GpuMemory::Staged) checkStaging(environment);
  return settings;
}

bool isMisplacedSetting(std::string_view name) {
  return intendedSetting(name) != nullptr;
}

}  // namespace nccl_ucx
