#include "base/settings.h"

#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstdlib>
#include <type_traits>

#include "base/log.h"
#include "base/protocols.h"
#include "base/status.h"
#include "base/text.h"

namespace nccl_ucx {
namespace {

constexpr std::string_view kPrefix = "NCCL_NET_UCX_";
constexpr int64_t kWeek = 7 * 24 * 3600;

// In the order of their enumerators.
constexpr std::array kPaths{"auto", "tagged", "direct"};
constexpr std::array kGpuMemories{"auto", "off", "staged"};
constexpr std::array kLossResponses{"error", "wait"};
constexpr std::array kFamilies{"AF_UNSPEC", "AF_INET", "AF_INET6"};

template <auto Member, class Value>
bool store(Settings& settings, Value value) {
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

// As NCCL reads its own numbers: whatever follows the digits is passed over, and so is a value with none.
template <auto Member>
bool ncclNumber(std::string_view value, Settings& settings) {
  const std::string text(value);
  char* end = nullptr;
  const int64_t parsed = std::strtoll(text.c_str(), &end, 0);
  return end == text.c_str() || store<Member>(settings, parsed);
}

template <auto Member, const auto& Names>
bool choice(std::string_view value, Settings& settings) {
  const auto found = std::ranges::find_if(Names, [&](auto name) { return equalIgnoringCase(name, value); });
  return found != Names.end() && store<Member>(settings, found - Names.begin());
}

constexpr Setting kSettings[] = {
    {"NCCL_NET_UCX_PATH", "auto", choice<&Settings::path, kPaths>, "auto, tagged or direct",
     "How messages travel. With `direct` every send waits for a clear-to-send; with `tagged` it may go "
     "ahead of its receive. `auto` is `direct` where the NIC can write remote memory."},
    {"NCCL_NET_UCX_GPU_MEMORY", "auto", choice<&Settings::gpuMemory, kGpuMemories>, "auto, off or staged",
     "`auto` takes GPU buffers where the NIC can register them. `off` leaves NCCL to copy through the host. "
     "`staged` has the plugin copy them, on any transport."},
    {"NCCL_NET_UCX_PEER_TIMEOUT", "30s", number<&Settings::peerTimeout, 2, 24 * 3600, parseSeconds>,
     "a time from 2s to 24h", "How long a peer's host may be unreachable before the peer counts as lost."},
    {"NCCL_NET_UCX_ON_PEER_LOSS", "error", choice<&Settings::onPeerLoss, kLossResponses>, "error or wait",
     "With `wait`, a lost peer draws one warning and its requests stay pending, so that `ncclCommShrink` can "
     "work."},
    {"NCCL_NET_UCX_FAILOVER", "off", flag<&Settings::failover>, "on or off",
     "With `on`, connections outlive a lost link: they resume on it, or move to another port."},
    {"NCCL_NET_UCX_STALL_WARNING", "300s", number<&Settings::stallWarning, 0, kWeek, parseSeconds>,
     "a time up to 168h, or 0 for never", "How long a request may wait before one warning describes it."},
    {"NCCL_NET_UCX_TRACE", "", text<&Settings::trace>, "a file name",
     "Records every transfer as Chrome trace JSON. `%h` becomes the host name and `%p` the process id."},
    {"NCCL_NET_UCX_FLOWS", "4", number<&Settings::flows, 1, 16>, "a number from 1 to 16",
     "How many TCP flows or RDMA queue pairs a communicator's connections from one peer are spread over. "
     "Helper threads and `NCCL_IB_QPS_PER_CONNECTION` multiply it."},
    {"NCCL_NET_UCX_EAGER_WINDOW", "8M", number<&Settings::eagerWindow, 64 << 10, 1 << 30, parseBytes>,
     "a size from 64K to 1G", "How much data a peer may send ahead of the receives posted for it."},
    {"NCCL_NET_UCX_EAGER_BUDGET", "32M", number<&Settings::eagerBudget, 0, int64_t{64} << 30, parseBytes>,
     "a size up to 64G",
     "How much all of a process's peers together may send ahead, beyond 128K each. It is never less than one "
     "window."},

    {"NCCL_SOCKET_IFNAME", "", text<&Settings::socketInterfaces>, "a list of interfaces",
     "The TCP devices. With RDMA devices, the first match carries the handshake."},
    {"NCCL_SOCKET_FAMILY", "", choice<&Settings::socketFamily, kFamilies>, "AF_INET or AF_INET6",
     "The IP version. Unset, an interface's IPv4 address is preferred."},
    {"NCCL_SOCKET_NTHREADS", "", ncclNumber<&Settings::socketThreads>, "a number up to 16",
     "Helper threads for each communicator, which carry TCP messages above 64K. Unset: 2 on AWS, 4 on GCP, "
     "otherwise none."},
    {"NCCL_NSOCKS_PERTHREAD", "", ncclNumber<&Settings::socketsPerThread>, "a number; 64 at most in all",
     "Sockets that a connection has on each helper thread. Unset: 8 on AWS, otherwise 1."},
    {"NCCL_COMM_ID", "", text<&Settings::rootAddress>, "HOST:PORT",
     "Without `NCCL_SOCKET_IFNAME`, prefers the interface on that host's subnet."},
    {"NCCL_IB_DISABLE", "", flag<&Settings::ibDisabled>, "0 or 1",
     "1 leaves the RDMA ports alone and uses TCP."},
    {"NCCL_IB_HCA", "", text<&Settings::ibPorts>, "a list of ports", "The RDMA ports."},
    {"NCCL_IB_GID_INDEX", "", number<&Settings::ibGidIndex, -1, 255>, "a number from -1 to 255",
     "The GID of RoCE ports; -1 lets UCX choose."},
    {"NCCL_IB_SL", "", number<&Settings::ibServiceLevel, -1, 15>, "a number from -1 to 15",
     "The service level; -1 takes the communicator's traffic class."},
    {"NCCL_IB_TC", "", number<&Settings::ibTrafficClass, -1, 255>, "a number from -1 to 255",
     "The traffic class; -1 takes the communicator's."},
    {"NCCL_IB_PKEY", "", number<&Settings::ibPartitionIndex, 0, 0xffff>, "an index from 0 to 65535",
     "The partition, as an index into the port's table of keys."},
    {"NCCL_IB_TIMEOUT", "", number<&Settings::ibTimeout, 0, 255>, "a number from 0 to 255",
     "A packet is sent again after 4.096 µs times 2 to this power. 0, or more than 31, is never."},
    {"NCCL_IB_RETRY_CNT", "", number<&Settings::ibRetryCount, 0, 255>, "a number from 0 to 255",
     "How often a packet is sent again. More than 7 counts as 7."},
    {"NCCL_IB_PCI_RELAXED_ORDERING", "", number<&Settings::ibRelaxedOrdering, 0, 2>, "0, 1 or 2",
     "PCIe relaxed ordering: off, on, or as UCX sees fit."},
    {"NCCL_IB_QPS_PER_CONNECTION", "", ncclNumber<&Settings::ibQueuePairs>, "a number up to 128",
     "Queue pairs that a connection's messages are striped over on each port, each with its own path index."},
    {"NCCL_IB_RESILIENCY_PORT_FAILOVER", "", ncclNumber<&Settings::ibPortFailover>, "0 or 1",
     "1 turns failover on, for TCP too, unless `NCCL_NET_UCX_FAILOVER` is set."},
    {"NCCL_DMABUF_ENABLE", "", flag<&Settings::dmaBufEnabled>, "0 or 1", "0 rules out GPUDirect by DMA-BUF."},
    {"NCCL_NET_OPTIONAL_RECV_COMPLETION", "", ncclNumber<&Settings::marksPolledBuffers>, "0 or 1",
     "With 0, NCCL does not say which receives are LL or LL128, so over TCP every message that could be one "
     "is copied."},
    {"NCCL_LL_BUFFSIZE", "", ncclNumber<&Settings::llBufferSize>, "a number of bytes",
     "Says how long an LL message can be."},
    {"NCCL_LL128_BUFFSIZE", "", ncclNumber<&Settings::ll128BufferSize>, "a number of bytes",
     "Says how long an LL128 message can be."},
};

bool isOurs(const Setting& setting) {
  return setting.name.starts_with(kPrefix);
}

void apply(const Setting& setting, const Environment& environment, Settings& settings) {
  const std::string name(setting.name);
  const std::string given(valueOf(environment, name));
  const std::string value(given.empty() ? setting.fallback : given);
  if (!value.empty() && !setting.parse(value, settings)) {
    throw Error(Status::InvalidUsage, formatted("%s=%.100s is not valid: use %s", name.c_str(), value.c_str(),
                                                std::string(setting.accepted).c_str()));
  }
  if (isOurs(setting) || !given.empty()) {
    log::detail("setting %s=%s (%s)", name.c_str(), value.c_str(), given.empty() ? "default" : "environment");
  }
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
    if (!isOurs(setting)) continue;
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
    if (const Setting* intended = intendedSetting(name)) {
      log::warn("%.100s is not a setting; did you mean %s?", name.c_str(),
                std::string(intended->name).c_str());
    }
  }
  if (parseFlag(valueOf(environment, "NCCL_COLLNET_ENABLE")).value_or(false)) {
    log::warn("variable NCCL_COLLNET_ENABLE ignored: this plugin has no SHARP");
  }
}

void checkStaging(const Settings& settings, const Environment& environment) {
  if (settings.path == DataPath::Direct) {
    throw Error(
        Status::InvalidUsage,
        "NCCL_NET_UCX_GPU_MEMORY=staged cannot work with NCCL_NET_UCX_PATH=direct, which never copies "
        "into GPU memory: unset one of them");
  }
  // Not cleaned: what counts is how NCCL reads it.
  const auto protocols = environment.find("NCCL_PROTO");
  if (protocols == environment.end() || !excludesLl128(protocols->second)) {
    throw Error(Status::InvalidUsage,
                "NCCL_NET_UCX_GPU_MEMORY=staged would corrupt data under NCCL's LL128 protocol: set "
                "NCCL_PROTO=^LL128, with no spaces or quotes, on every rank");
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
  if (valueOf(environment, "NCCL_NET_UCX_FAILOVER").empty()) settings.failover = settings.ibPortFailover;
  if (settings.gpuMemory == GpuMemory::Staged) checkStaging(settings, environment);
  return settings;
}

bool isMisplacedSetting(std::string_view name) {
  return intendedSetting(name) != nullptr;
}

}  // namespace nccl_ucx
