#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "base/findings.h"
#include "cli/control/channel.h"
#include "cli/host/payload.h"
#include "nccl/net.h"
#include "telemetry/kernel_counts.h"

// The process that the user started, the coordinator, never loads a plugin. It drives a *node* on each
// machine, and a node forks an *agent* for each plugin instance. So a plugin that crashes or hangs costs an
// agent, which the coordinator reports, and two plugins never share a process. These are the messages between
// the three.
namespace nccl_ucx::cli {

inline constexpr int kProtocolVersion = 5;

// A node's first message. Its place in Body and its members are the same in every protocol version.
struct Hello {
  int protocol = kProtocolVersion;
  std::string job;
  int rank = 0;
  std::string host;
  std::string network;  // the network namespace
  std::string kernel;
  uint64_t memoryBytes = 0;
  int candidates = 0;
  std::string device;  // the node's own --device
};

// The coordinator is alive, or an agent has made progress.
struct Ping {};
struct Goodbye {
  bool failed = false;
};
struct Done {};
struct Failure {
  std::string cause;
};
struct LogLine {
  bool warning = false;
  std::string text;
};

// Forks an agent that loads one of the node's own candidates: a peer cannot name a file to load.
struct Start {
  int candidate = 0;
  int cpu = -1;  // an index among the CPUs that the node may use; -1: not pinned
  bool verbose = false;
};
struct Loaded {
  std::string path;
  std::string name;
  int table = 0;
  std::vector<int> tables;
  bool canFuse = false;
};

struct Init {
  int gpu = -1;  // -1: host memory
  bool rocm = false;
  // If not 0, all senders share one buffer of this size and all receivers another, both allocated now.
  uint64_t sharedBufferBytes = 0;
  bool findings = false;  // send an InitFinding for each decision, if the plugin can tell them
  Payload payload{};
};
struct InitFinding {
  findings::Kind kind{};
  std::string name;
  std::string value;
  std::string reason;
};
struct Device {
  std::string name;
  std::string pciPath;
  int speed = 0;
  int maxRecvs = 0;
  bool cuda = false;
  int mtu = 0;  // of an IP interface
};
struct Devices {
  std::vector<Device> devices;
};

struct Fuse {
  std::vector<int> members;
};
struct Fused {
  int device = 0;
};

// Listen and then Connect open one group of connections. Run and Close act on the newest group.
using Handle = std::array<uint8_t, NCCL_NET_HANDLE_MAXSIZE>;
struct End {
  int device = 0;
  uint64_t bufferBytes = 0;
};
struct Listen {
  std::vector<End> receivers;
  uint64_t communicator = 0;  // if not 0, the id of a new communicator that holds this group alone
};
struct Handles {
  std::vector<Handle> handles;
};
struct Connect {
  std::vector<End> senders;
  std::vector<Handle> handles;
};
struct Close {};

struct Run {
  uint64_t bytes = 0;
  uint64_t count = 0;  // messages on each connection
  uint64_t warmup = 0;
  int depth = 1;
  bool sends = false;
  bool receives = false;
  bool pingPong = false;
  bool leads = false;  // sends first in a ping-pong
  bool check = false;
  uint64_t serial = 0;  // varies the data, so that none is left over from an earlier run
  // If not 0, the leader of a ping-pong streams messages of this size on the other connections meanwhile.
  uint64_t streamBytes = 0;
};
// Unchecked messages on all of a group's connections, whatever ranks they lead to.
struct Burst {
  uint64_t bytes = 0;
  uint64_t count = 0;  // messages on each connection
  // The first so many senders, and the last so many receivers, start late.
  size_t lateSenders = 0;
  size_t lateReceivers = 0;
  double lateSeconds = 0;
};
struct Replay {
  int rank = 0;
  int maxRecvs = 1;
  uint8_t round = 0;  // varies the data, so that none is left over from the round before
  bool check = false;
  size_t phase = 0;
};
// The answer to Connect, Run and Replay.
struct Timing {
  double seconds = 0;
  double medianLatency = 0;  // half a round trip, in seconds
  double tailLatency = 0;
  uint64_t wrongBytes = 0;
  double streamBytesPerSecond = 0;  // of the streams beside a ping-pong
};

struct Measure {
  bool baseline = false;  // the peak starts again from here
};
struct Usage {
  int64_t descriptors = 0;
  int64_t residentBytes = 0;
  double cpuSeconds = 0;
  int64_t tcpPorts = 0;
  // Resident memory without code and other mapped files, which processes share.
  int64_t dataBytes = 0;
  int64_t peakDataBytes = 0;
};

// The open TCP sockets of an agent, and the RDMA ports of its device.
struct Count {
  std::string device;
};
struct Counted {
  telemetry::TcpCounts tcp;
  telemetry::NicCounts nic;
};

// Finalize and exit, or be killed.
struct Finish {};
struct Kill {};

using Body = std::variant<Hello, Ping, Goodbye, Done, Failure, LogLine, Start, Loaded, Init, Devices, Fuse,
                          Fused, Listen, Handles, Connect, Close, Run, Replay, Timing, Measure, Usage, Finish,
                          Kill, Burst, InitFinding, Count, Counted>;

struct Message {
  int agent = 0;  // 0: the node itself
  Body body;
};

// As Channel's own. `receiveMessage` also throws on a value that is not a message.
bool sendMessage(Channel& channel, const Message& message) noexcept;
std::optional<Message> receiveMessage(Channel& channel);

}  // namespace nccl_ucx::cli
