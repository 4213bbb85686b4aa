#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string>

namespace nccl_ucx::cli::top {

// A process in a container, as `top` sees it from outside. The `pid` is 0 for any other process.
struct OnNode {
  std::string host;
  uint32_t pid = 0;

  static void fields(auto& wire, auto& self) { wire(self.host, self.pid); }
};

// A process, and perhaps one of its ports. With a `pid` of 0, a whole host.
struct Place {
  std::string host;
  uint32_t pid = 0;
  uint64_t process = 0;
  int rank = -1;
  std::string port{};
  OnNode onNode{};
};

// Something that holds a job up. It is about a link, from one place to another, or about one place alone.
struct Finding {
  // The gravest first.
  enum class Kind : uint8_t {
    LostPeer,
    NoCarrier,
    StoppedRank,
    DeadPort,
    DeadLink,
    SlowPort,
    SlowLink,
    LateRank,
    LateHost,
    Deadlock,
    UnseenPeer,
    Failover
  };
  static constexpr std::array kKindNames{"lostPeer", "noCarrier", "stoppedRank", "deadPort",
                                         "deadLink", "slowPort",  "slowLink",    "lateRank",
                                         "lateHost", "deadlock",  "unseenPeer",  "failover"};

  const char* kindName() const { return kKindNames.at(static_cast<size_t>(kind)); }

  Kind kind;
  std::string text;
  Place from;
  std::optional<Place> to{};
  double severity = 0;  // orders those of one kind
};

}  // namespace nccl_ucx::cli::top
