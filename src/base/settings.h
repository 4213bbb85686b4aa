#pragma once

#include <algorithm>
#include <array>
#include <chrono>
#include <cstddef>
#include <cstdint>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "base/port_range.h"

namespace nccl_ucx {

using Environment = std::map<std::string, std::string, std::less<>>;
Environment processEnvironment();
// The cleaned value; empty if the variable is not set.
std::string_view valueOf(const Environment& environment, std::string_view name);

enum class GpuMemory { Auto, Off, Staged };
enum class Compression { Auto, On, Off };
enum class OnPeerLoss { Error, Wait };
enum class SocketFamily { Any, Ipv4, Ipv6 };

// The GIDs whose first `length` bits are those of `prefix`.
struct GidRange {
  std::array<uint8_t, 16> prefix{};
  unsigned length = 0;
};

struct Settings {
  GpuMemory gpuMemory{};
  bool requiresRdma = false;
  bool requiresGpuDirect = false;
  std::optional<std::chrono::seconds> peerTimeout;
  OnPeerLoss onPeerLoss{};
  bool failover{};
  std::chrono::seconds stallWarning{};
  bool counters{};
  std::string jobId;
  std::string trace;
  Compression compression{};
  unsigned flows{};
  size_t eagerWindow{};
  size_t eagerBudget{};
  PortRange portRange;

  // NCCL's own variables. A negative number is one that the user left open.
  std::string socketInterfaces;
  SocketFamily socketFamily{};
  int socketThreads = -1;
  int socketsPerThread = -1;
  int socketSendBuffer = -1;
  int socketReceiveBuffer = -1;
  std::string rootAddress;
  bool ibDisabled = false;
  std::string ibPorts;
  bool ibPciOrder = true;
  bool mergeNics = true;
  bool sortMergedNics = true;
  bool ibMergeVfs = true;
  std::string forceMerge;
  int ibDataDirect = 1;
  int ibGidIndex = -1;
  SocketFamily ibAddressFamily{};
  std::optional<GidRange> ibAddressRange;
  int ibRoceVersion = -1;
  int ibServiceLevel = -1;
  int ibTrafficClass = -1;
  int ibControlClass = -1;
  int ibPartitionIndex = -1;
  int ibPartitionKey = -1;
  int ibTimeout = -1;
  int ibRetryCount = -1;
  int ibRelaxedOrdering = -1;
  int ibQueuePairs = -1;
  bool ibPortFailover = false;
  bool dmaBufEnabled = true;
  bool marksPolledBuffers = true;
  int64_t llBufferSize = 0;
  int64_t ll128BufferSize = 0;

  // As long as NCCL's own transports last, or longer.
  std::chrono::seconds peerTimeoutOn(bool isTcp) const {
    return peerTimeout.value_or(std::chrono::seconds(isTcp ? 300 : 30));
  }
  // No LL or LL128 message is longer: an eighth of NCCL's buffer, and never less than by default.
  uint32_t largestPolled() const {
    return static_cast<uint32_t>(
        std::clamp<int64_t>(std::max(llBufferSize, ll128BufferSize) / 8, 600 << 10, INT32_MAX));
  }
};

// One of the plugin's own, NCCL_NET_UCX_*.
struct Setting {
  std::string_view name;
  std::string_view fallback;                                // empty if there is none
  bool (*parse)(std::string_view value, Settings& result);  // false for a bad value
  std::string_view accepted;
  std::string_view help;
};
std::span<const Setting> settingsTable();

// Throws on a bad value of one of our own, with the accepted form; warns of a misspelt name.
Settings parseSettings(const Environment& environment);

// True for one of our settings written with the wrong prefix, as in NCCL_UCX_FLOWS.
bool isMisplacedSetting(std::string_view name);

// "UCX", or the name of one of NVIDIA's UCX back ends if NCCL_NET asks for it. Safe in a constructor.
const char* networkName();

// Throws if the user has switched the plugin off, so that NCCL moves on to another network.
void declineIfUnwanted(const Environment& environment);

}  // namespace nccl_ucx
