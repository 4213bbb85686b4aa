#include "base/nccl_variables.h"

#include <arpa/inet.h>
#include <fnmatch.h>

#include <algorithm>
#include <climits>
#include <cstdlib>
#include <type_traits>

#include "base/findings.h"
#include "base/log.h"
#include "base/text.h"

namespace nccl_ucx {
namespace {

constexpr const char* kPassedOver = "it is ignored";

struct NcclNumber {
  int64_t value;
  bool whole;  // nothing but the number was written
};

// As NCCL reads one: whatever follows the digits is passed over, and no digits at all make 0.
NcclNumber readNumber(std::string_view value) {
  const std::string text(value);
  char* end = nullptr;
  const int64_t number = std::strtoll(text.c_str(), &end, 0);
  return {number, *end == '\0'};
}

// What becomes of a number outside its range.
enum class Outside {
  Nearest,
  Least,
  Most,
  LowBits,  // NCCL stores it in a field that is just wide enough for the range
};

template <auto Member, int64_t Least, int64_t Most, Outside Rule = Outside::Nearest>
std::string ncclNumber(std::string_view value, Settings& settings) {
  const auto [given, whole] = readNumber(value);
  int64_t used = std::clamp(given, Least, Most);
  if (used != given && Rule == Outside::Least) used = Least;
  if (used != given && Rule == Outside::Most) used = Most;
  if (used != given && Rule == Outside::LowBits) used = given & Most;
  settings.*Member = static_cast<std::remove_reference_t<decltype(settings.*Member)>>(used);
  return whole && used == given ? "" : "it counts as " + std::to_string(used);
}

template <auto Member>
std::string ncclFlag(std::string_view value, Settings& settings) {
  const std::optional<bool> parsed = parseFlag(value);
  settings.*Member = parsed.value_or(readNumber(value).value != 0);
  return parsed ? "" : formatted("it counts as %d", settings.*Member ? 1 : 0);
}

template <auto Member>
std::string ncclText(std::string_view value, Settings& settings) {
  settings.*Member = value;
  return {};
}

template <auto Member>
std::string ncclFamily(std::string_view value, Settings& settings) {
  if (equalIgnoringCase(value, "AF_INET")) {
    settings.*Member = SocketFamily::Ipv4;
  } else if (equalIgnoringCase(value, "AF_INET6")) {
    settings.*Member = SocketFamily::Ipv6;
  } else if (!equalIgnoringCase(value, "AF_UNSPEC")) {
    return kPassedOver;
  }
  return {};
}

// Comes after NCCL_IB_ADDR_FAMILY in the table.
std::string gidRange(std::string_view value, Settings& settings) {
  const size_t slash = value.find('/');
  if (slash == std::string_view::npos) return kPassedOver;
  const std::string address(cleaned(value.substr(0, slash)));
  const int64_t length = parseInteger(value.substr(slash + 1)).value_or(-1);
  const bool ipv6 = settings.ibAddressFamily == SocketFamily::Ipv6;
  const int bits = ipv6 ? 128 : 32;
  GidRange range;
  // A GID holds an IPv4 address in its IPv6 form.
  const std::string asIpv6 = ipv6 ? address : "::ffff:" + address;
  const bool isOfFamily = ipv6 || address.find(':') == std::string::npos;
  if (!isOfFamily || length < 0 || length > bits ||
      inet_pton(AF_INET6, asIpv6.c_str(), range.prefix.data()) != 1) {
    return kPassedOver;
  }
  range.length = static_cast<unsigned>(length + 128 - bits);
  settings.ibAddressRange = range;
  return {};
}

constexpr NcclVariable kNcclVariables[] = {
    {"NCCL_SOCKET_IFNAME", ncclText<&Settings::socketInterfaces>, "a list of interfaces",
     "The interfaces for TCP. When data goes over RDMA, the first match carries the handshake."},
    {"NCCL_SOCKET_FAMILY", ncclFamily<&Settings::socketFamily>, "AF_INET or AF_INET6",
     "The IP version. If unset, an interface's IPv4 address is preferred."},
    {"NCCL_SOCKET_NTHREADS", ncclNumber<&Settings::socketThreads, -2, 16>, "a number up to 16",
     "Helper threads for each communicator, which carry TCP messages above 64K. The default is 2 on AWS and "
     "4 on GCP. Elsewhere the plugin [starts them when they "
     "help](networks.md#compression-sockets-and-threads)."},
    {"NCCL_NSOCKS_PERTHREAD", ncclNumber<&Settings::socketsPerThread, -2, 64>, "a number up to 64",
     "Sockets that a connection has on each helper thread, up to 64 in all. The default is 8 on AWS, and "
     "otherwise 1 unless the plugin is choosing."},
    {"NCCL_SOCKET_SNDBUF", ncclNumber<&Settings::socketSendBuffer, -1, INT_MAX>, "a number of bytes",
     "The kernel's send buffer for each data socket. If unset, the kernel tunes it."},
    {"NCCL_SOCKET_RCVBUF", ncclNumber<&Settings::socketReceiveBuffer, -1, INT_MAX>, "a number of bytes",
     "The same for the receive buffer, which is at least 128K."},
    {"NCCL_COMM_ID", ncclText<&Settings::rootAddress>, "HOST:PORT",
     "Without `NCCL_SOCKET_IFNAME`, prefers the interface on that host's subnet."},
    {"NCCL_IB_DISABLE", ncclFlag<&Settings::ibDisabled>, "0 or 1", "1 ignores the RDMA NICs and uses TCP."},
    {"NCCL_IB_HCA", ncclText<&Settings::ibPorts>, "a list of ports",
     "The RDMA NICs, and their rails and planes."},
    {"NCCL_IB_DEVICE_PCI_ORDER", ncclFlag<&Settings::ibPciOrder>, "0 or 1",
     "0 numbers the NICs in libibverbs's order, and not by PCI address."},
    {"NCCL_IB_MERGE_NICS", ncclFlag<&Settings::mergeNics>, "0 or 1",
     "0 keeps NCCL from fusing NICs, on TCP too."},
    {"NCCL_IB_SORT_MERGE_NICS", ncclFlag<&Settings::sortMergedNics>, "0 or 1",
     "0 leaves the NICs of a fused device in NCCL's order, and not in that of their planes."},
    {"NCCL_IB_MERGE_VFS", ncclFlag<&Settings::ibMergeVfs>, "0 or 1",
     "0 gives an SR-IOV virtual function its own PCI path, and not that of its card."},
    {"NCCL_NET_FORCE_MERGE", ncclText<&Settings::forceMerge>, "groups of devices",
     "The NICs that NCCL must fuse, by [these names](#device-names)."},
    {"NCCL_IB_DATA_DIRECT", ncclNumber<&Settings::ibDataDirect, 0, 2>, "0, 1 or 2",
     "0 turns [Data Direct](rdma.md#data-direct) off. 2 acts like 1: unlike NCCL, the plugin never lists a "
     "NIC twice."},
    {"NCCL_IB_GID_INDEX", ncclNumber<&Settings::ibGidIndex, -1, 255, Outside::Least>,
     "a number from -1 to 255",
     "The GID of RoCE NICs. With -1, [the next three variables choose it](rdma.md#the-gid-of-a-roce-nic)."},
    {"NCCL_IB_ADDR_FAMILY", ncclFamily<&Settings::ibAddressFamily>, "AF_INET or AF_INET6",
     "The IP version of the GID. If unset, IPv4 is preferred."},
    {"NCCL_IB_ADDR_RANGE", gidRange, "ADDRESS/BITS, in IPv4 unless NCCL_IB_ADDR_FAMILY=AF_INET6",
     "The subnet of the GID."},
    {"NCCL_IB_ROCE_VERSION_NUM", ncclNumber<&Settings::ibRoceVersion, 1, 2>, "1 or 2",
     "The RoCE version of the GID. If unset, 2 is preferred."},
    {"NCCL_IB_SL", ncclNumber<&Settings::ibServiceLevel, -1, 15, Outside::LowBits>, "a number from -1 to 15",
     "The service level; -1 takes the communicator's traffic class."},
    {"NCCL_IB_TC", ncclNumber<&Settings::ibTrafficClass, -1, 255, Outside::LowBits>,
     "a number from -1 to 255", "The traffic class; -1 takes the communicator's."},
    {"NCCL_IB_FIFO_TC", ncclNumber<&Settings::ibControlClass, -1, 255, Outside::LowBits>,
     "a number from -1 to 255",
     "On RoCE, the traffic class of clear-to-sends, and of the small messages that share their queue pair. "
     "Setting it pins a second set of receive buffers."},
    {"NCCL_IB_PKEY", ncclNumber<&Settings::ibPartitionIndex, 0, 0xffff, Outside::LowBits>,
     "an index from 0 to 65535", "The partition, as an index into the NIC's table of keys."},
    {"NCCL_IB_PKEY_VALUE", ncclNumber<&Settings::ibPartitionKey, -1, 0xffff, Outside::Least>,
     "a key up to 0xffff", "The partition, by its key. It wins over `NCCL_IB_PKEY`."},
    {"NCCL_IB_TIMEOUT", ncclNumber<&Settings::ibTimeout, 0, 255, Outside::Least>, "a number from 0 to 255",
     "The retransmission timeout, which is 4.096 µs times 2 to this power. 0, or more than 31, means no "
     "timeout."},
    {"NCCL_IB_RETRY_CNT", ncclNumber<&Settings::ibRetryCount, 0, 255, Outside::Most>,
     "a number from 0 to 255", "How many times a packet is retransmitted. More than 7 counts as 7."},
    {"NCCL_IB_PCI_RELAXED_ORDERING", ncclNumber<&Settings::ibRelaxedOrdering, 0, 2, Outside::Least>,
     "0, 1 or 2", "PCIe relaxed ordering: off, on, or where the NIC has it."},
    {"NCCL_IB_QPS_PER_CONNECTION", ncclNumber<&Settings::ibQueuePairs, 0, 128>, "a number up to 128",
     "The number of queue pairs on each NIC that a connection's messages are striped over."},
    {"NCCL_IB_RESILIENCY_PORT_FAILOVER", ncclFlag<&Settings::ibPortFailover>, "0 or 1",
     "1 turns failover on, for TCP too, unless `NCCL_NET_UCX_FAILOVER` is set."},
    {"NCCL_DMABUF_ENABLE", ncclFlag<&Settings::dmaBufEnabled>, "0 or 1", "0 rules out GPUDirect by DMA-BUF."},
    {"NCCL_NET_OPTIONAL_RECV_COMPLETION", ncclNumber<&Settings::marksPolledBuffers, INT64_MIN, INT64_MAX>,
     "0 or 1",
     "With 0, NCCL does not say which receives are LL or LL128, so over TCP the plugin copies every message "
     "that is short enough to be either."},
    {"NCCL_LL_BUFFSIZE", ncclNumber<&Settings::llBufferSize, INT64_MIN, INT64_MAX>, "a number of bytes",
     "NCCL's LL buffer size, from which the plugin learns how long an LL message can be."},
    {"NCCL_LL128_BUFFSIZE", ncclNumber<&Settings::ll128BufferSize, INT64_MIN, INT64_MAX>, "a number of bytes",
     "The same for LL128."},
};

// Those of NCCL 2.32.
constexpr IgnoredVariables kIgnoredVariables[] = {
    {"NCCL_IB_ADAPTIVE_ROUTING NCCL_IB_AR_THRESHOLD",
     "the plugin always sends the completion separately from the data, as adaptive routing needs; turn "
     "adaptive routing on with NCCL_UCX_IB_AR_ENABLE"},
    {"NCCL_IB_ECE_ENABLE", "UCX does not negotiate ECE: each end applies its own NCCL_UCX_RC_ECE"},
    {"NCCL_IB_OOO_RQ NCCL_IB_PREPOST_RECEIVE_WORK_REQUESTS NCCL_IB_RECEIVER_SIDE_MATCHING_SCHEME",
     "UCX keeps one receive queue filled, and the plugin matches messages itself"},
    {"NCCL_IB_USE_INLINE", "control messages that fit are always sent inline"},
    {"NCCL_IB_SPLIT_DATA_ON_QPS", "a message is striped over the queue pairs whenever it is large enough"},
    {"NCCL_IB_EVENT_BASED_LB*",
     "the ports of a fused device always share the load according to their measured rates"},
    {"NCCL_IB_ROUTABLE_FLID_GID_INDEX", "UCX routes by FLID with NCCL_UCX_IB_FLID_ROUTE=y, on GID 1"},
    {"NCCL_IB_SUBNET_AWARE_ROUTING NCCL_IB_SUBNET_PREFIX_LEN",
     "a connection stays on the RDMA port that NCCL chose, whatever its subnet"},
    {"NCCL_IB_RAIL_POLICY", "rails and planes come only from NCCL_IB_HCA=NAME:PORT:RAIL:PLANE"},
    {"NCCL_IB_WARN_RAIL_LOCAL",
     "the two ends may fuse their ports differently, and the plugin does not warn of it"},
    {"NCCL_IB_QUERY_PORT_SPEED", "a port's speed is read from sysfs"},
    {"NCCL_IB_RETURN_ASYNC_EVENTS", "UCX handles the NIC's events, and a failed path is always reported"},
    {"NCCL_IB_MQP_RETRY_*", "UCX connects a queue pair in one attempt"},
    {"NCCL_IB_RESILIENCY_PORT_FAILOVER_* NCCL_IB_RESILIENCY_PORT_RECOVERY*",
     "failover has its own timers, and always returns to a port that has recovered"},
    {"NCCL_IB_WQE_LATENCY_*", "NCCL_NET_UCX_STALL_WARNING reports slow requests"},
    {"NCCL_SOCKET_RETRY_CNT NCCL_SOCKET_RETRY_SLEEP_MSEC",
     "it applies to NCCL's own sockets; NCCL_NET_UCX_PEER_TIMEOUT bounds the plugin's"},
    {"NCCL_SOCKET_MAGIC NCCL_SOCKET_POLL_TIMEOUT_MSEC", "it applies to NCCL's own sockets"},
    {"NCCL_SOCKET_INLINE NCCL_SOCKET_MIN_TASKSIZE",
     "a TCP message of up to 64K travels with its header, and only a larger one is striped"},
};

std::string whyWithoutEffect(const std::string& name) {
  for (const IgnoredVariables& group : kIgnoredVariables) {
    for (const std::string_view pattern : split(group.names, ' ')) {
      if (fnmatch(std::string(pattern).c_str(), name.c_str(), 0) == 0) return std::string(group.why);
    }
  }
  return "this plugin has no such setting";
}

void reportIgnored(const Environment& environment) {
  for (const auto& [name, value] : environment) {
    if (!name.starts_with("NCCL_IB_") && !name.starts_with("NCCL_SOCKET_")) continue;
    if (cleaned(value).empty() || std::ranges::count(kNcclVariables, name, &NcclVariable::name) > 0) continue;
    // A job that asks for this one is likely to have ports that cannot reach each other.
    const bool matters = name == "NCCL_IB_SUBNET_AWARE_ROUTING" && readNumber(cleaned(value)).value != 0;
    findings::ignored(name, whyWithoutEffect(name), /*warn=*/matters);
  }
}

}  // namespace

std::span<const NcclVariable> ncclVariables() {
  return kNcclVariables;
}

std::span<const IgnoredVariables> ignoredNcclVariables() {
  return kIgnoredVariables;
}

void readNcclVariables(const Environment& environment, Settings& settings) {
  for (const NcclVariable& variable : kNcclVariables) {
    const std::string name(variable.name);
    const std::string value(valueOf(environment, name));
    if (value.empty()) continue;
    if (const std::string outcome = variable.read(value, settings); !outcome.empty()) {
      log::warn("%s=%.100s should be %s; %s", name.c_str(), value.c_str(),
                std::string(variable.accepted).c_str(), outcome.c_str());
    }
    findings::setting(name, value);
  }
  // Not cleaned: NCCL reads a quoted 1 as 0, and an unmarked LL buffer must never be written in place.
  const auto marks = environment.find("NCCL_NET_OPTIONAL_RECV_COMPLETION");
  if (marks != environment.end() && !marks->second.empty() && readNumber(marks->second).value == 0)
    settings.marksPolledBuffers = false;
  reportIgnored(environment);
}

}  // namespace nccl_ucx
