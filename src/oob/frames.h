#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "base/status.h"
#include "oob/handle.h"
#include "oob/peer_info.h"

// What two processes say over a control socket. docs/dev/design.md shows the sequence.
namespace nccl_ucx::oob {

inline constexpr size_t kMaxFrameSize = 8192;
inline constexpr unsigned kMaxFlows = 16;
inline constexpr unsigned kMaxParallelPaths = 128;

// One side of a session. A worker's later sessions have greater numbers, and 0 stands for "not known yet".
struct SessionId {
  uint64_t worker = 0;
  uint64_t number = 0;

  bool operator==(const SessionId&) const = default;
};

struct Routing {
  SessionId from;
  SessionId to;

  Routing reversed() const { return {to, from}; }
};

// What a caller's routes do with packets from one of its ports to an address of the listener's.
struct Detour {
  uint16_t from = 0;
  Address towards;
  PortInfo over;  // the port that they leave by

  bool operator==(const Detour&) const = default;

  static void fields(auto& wire, auto& self) { wire(self.from, self.towards, self.over); }
};

// Asks for the connection that a handle stands for.
struct Connect {
  Routing routing;
  uint64_t request = 0;
  uint64_t listener = 0;
  Secret secret{};
  PeerInfo peer;
  std::vector<PortInfo> ports;      // of the sender's device
  std::vector<PortInfo> standby{};  // one at most, for a device of one port
  std::vector<Detour> detours{};

  static void fields(auto& wire, auto& self) {
    wire(self.routing, self.request, self.listener, self.secret, self.peer, self.ports, self.standby,
         self.detours);
  }
};

// The two ports of one rail.
struct RailInfo {
  PortInfo sender;
  PortInfo receiver;

  static void fields(auto& wire, auto& self) { wire(self.sender, self.receiver); }
};

struct Accept {
  Routing routing;
  uint64_t request = 0;
  PeerInfo peer;
  std::vector<RailInfo> rails;
  uint32_t receiver = 0;            // the id of the receiving end, which names the connection
  uint8_t flow = 0;                 // which of a rail's bulk paths to take
  std::vector<RailInfo> standby{};  // one at most, for a lone rail to move to

  static void fields(auto& wire, auto& self) {
    wire(self.routing, self.request, self.peer, self.rails, self.receiver, self.flow, self.standby);
  }
};

struct Refuse {
  enum class Kind : uint8_t {
    Fault,
    Mismatch,      // the user's to mend
    SessionEnded,  // the handle is still good, and the caller should ask again from a new session
  };

  Routing routing;
  uint64_t request = 0;
  Kind kind{};
  std::string reason;

  static void fields(auto& wire, auto& self) { wire(self.routing, self.request, self.kind, self.reason); }
};

// All but the first carry records one way only.
enum class PathRole : uint8_t {
  Control,   // clear-to-sends, acknowledgements and the like; on RDMA, small messages too
  SmallOut,  // small messages on TCP
  SmallIn,
  BulkOut,  // all other messages
  BulkIn,
};

// A path as one side calls it. Its ports are those of its rail's home, wherever the rail is now.
struct PathName {
  static constexpr uint32_t kProbeGroup = 1;

  uint16_t localPort = 0;
  uint16_t remotePort = 0;
  PathRole role{};
  uint8_t flow = 0;
  uint8_t helper = 0;    // which of the sender's helper threads serves it, from 1
  uint8_t index = 0;     // among the paths of that flow and thread
  uint32_t group = 0;    // tells apart rails that have the same home, but other links to move to
  bool isExtra = false;  // it only adds speed, so either side may decline it

  bool isIncoming() const { return role == PathRole::SmallIn || role == PathRole::BulkIn; }
  // As the other side calls it.
  PathName mirrored() const {
    using enum PathRole;
    constexpr std::array kOpposites{Control, SmallIn, SmallOut, BulkIn, BulkOut};
    return {remotePort, localPort, kOpposites[static_cast<size_t>(role)], flow, helper, index,
            group,      isExtra};
  }
  bool operator==(const PathName&) const = default;

  static void fields(auto& wire, auto& self) {
    wire(self.localPort, self.remotePort, self.role, self.flow, self.helper, self.index, self.group,
         self.isExtra);
  }
};

// Half of the exchange that opens a path.
struct EndpointAddress {
  Routing routing;
  PathName path;
  uint32_t pathId = 0;     // for the packets that come to this endpoint
  bool connected = false;  // this endpoint has the other's address already
  std::string address;
  uint64_t epoch = 0;  // a higher one than the reader's moves the path's rail to `link`
  uint8_t link = 0;
  uint64_t attempt = 0;   // a higher one than the reader's, in the same epoch, replaces this path's endpoint
  uint64_t received = 0;  // the records that came through earlier endpoints; no more will

  static void fields(auto& wire, auto& self) {
    wire(self.routing, self.path, self.pathId, self.connected, self.address, self.epoch, self.link,
         self.attempt, self.received);
  }
};

// The sender has ended the session.
struct Disconnect {
  Routing routing;
  std::string cause;  // empty if it closed all its connections in good order

  static void fields(auto& wire, auto& self) { wire(self.routing, self.cause); }
};

// Between two processes, which it names by their keys. Its answer shows that the peer runs, which its
// kernel's acknowledgements do not.
struct Ping {
  uint64_t from = 0;
  uint64_t to = 0;
  uint64_t number = 0;
};

struct Pong {
  Ping ping;
  bool isFromAddressee = false;
  std::vector<uint64_t> stuckWorkers{};

  static void fields(auto& wire, auto& self) { wire(self.ping, self.isFromAddressee, self.stuckWorkers); }
};

using Frame = std::variant<Connect, Accept, Refuse, EndpointAddress, Disconnect, Ping, Pong>;

// Null unless the frame is for a session that exists already.
const Routing* sessionRoutingOf(const Frame& frame);

std::string encode(const Frame& frame);
// Takes one frame off the front; empty if it is not whole yet. Throws if it is not one of ours.
std::optional<Frame> takeFrame(std::string_view& bytes);

}  // namespace nccl_ucx::oob
