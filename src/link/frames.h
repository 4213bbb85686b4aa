#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <variant>

#include "base/status.h"
#include "link/party.h"
#include "link/ticket.h"

// What two processes say over a link.
namespace nccl_ucx::link {

inline constexpr size_t kMaxFrameSize = 8192;
inline constexpr unsigned kMaxFlows = 16;

// Asks for one rail of the connection that a ticket stands for.
struct Connect {
  uint64_t attempt = 0;
  uint8_t rail = 0;
  uint8_t rails = 1;
  uint64_t listener = 0;
  Secret secret{};
  uint32_t channel = 0;
  Party from;
  bool redirected = false;
};

struct Welcome {
  uint64_t attempt = 0;
  uint8_t rail = 0;
  uint8_t flow = 0;
  Party from;
};

struct Refuse {
  uint64_t attempt = 0;
  bool mismatch = false;  // the user's to mend, rather than a fault
  std::string reason;
};

// One worker has closed its endpoints to another.
struct Leave {
  uint64_t from = 0;
  uint64_t to = 0;
  bool aborted = false;
};

// Shows that the peer's process is running, which its kernel's answers do not.
struct Ping {
  bool isAnswer = false;
};

// Has a rail asked for again at its own address, so that a link watches the way that its data takes.
struct Redirect {
  uint64_t attempt = 0;
  uint8_t rail = 0;
  Address address;
};

using Frame = std::variant<Connect, Welcome, Refuse, Leave, Ping, Redirect>;

std::string encode(const Frame& frame);
// Takes one frame off the front; empty if it is not whole yet. Throws if it is not one of ours.
std::optional<Frame> takeFrame(std::string_view& bytes);

}  // namespace nccl_ucx::link
