#pragma once

#include <chrono>
#include <memory>
#include <optional>
#include <string>

#include "oob/frames.h"

namespace nccl_ucx::oob {

// A way to send frames to a peer process: a control socket, or a test's simulation of one. Any thread may
// call, and no call waits.
class Channel {
 public:
  struct Loss {
    enum class Kind {
      Closed,   // the peer's host closed or reset a connection that it had taken
      Refused,  // its host is there, and nothing listens
      Silent,   // its host does not answer, or cannot be reached
      Garbled,  // what answers is not our peer
      Local,    // this host lacks what it takes
    };
    Kind kind;
    std::string reason;
  };

  virtual ~Channel() = default;

  virtual void send(const Frame& frame) = 0;
  // The other end has shown that it is a peer, so the limits on unauthenticated connections end.
  virtual void authenticate() = 0;

  virtual std::optional<Loss> loss() const = 0;
  // Whether the peer's kernel has acknowledged all that was sent, as it does for a stopped process too.
  virtual bool isAcknowledged() const = 0;
  // Running counts, for a caller that shares the channel and asks only about its own frames. Once the channel
  // is lost, the first goes on growing and the second is zero.
  virtual uint64_t sentBytes() const = 0;
  virtual uint64_t acknowledgedBytes() const = 0;
  // The kernel's least measurement; zero if it has none.
  virtual std::chrono::microseconds roundTrip() const = 0;
};

class Dialer {
 public:
  // One channel serves every call for an address, and closes when nobody holds it.
  virtual std::shared_ptr<Channel> dial(const Address& peer) = 0;
  // The same, but a channel that has been kept waiting is replaced: the kernel's retries soon come seconds
  // apart.
  virtual std::shared_ptr<Channel> redial(const Address& peer) = 0;

 protected:
  ~Dialer() = default;
};

}  // namespace nccl_ucx::oob
