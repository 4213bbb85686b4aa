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
      Refused,  // nothing listens there, or what does is not our peer
      Silent,   // its host does not answer
      NoRoute,  // this host knows no way to it
      Local,    // this host lacks what it takes
    };
    Kind kind;
    std::string reason;
  };

  virtual ~Channel() = default;

  virtual void send(const Frame& frame) = 0;
  virtual void hangUp() = 0;
  // The other end has shown that it is a peer, so the limits on unauthenticated connections end.
  virtual void authenticate() = 0;
  virtual bool isAuthenticated() const = 0;

  virtual std::optional<Loss> loss() const = 0;
  // Whether the peer's kernel has acknowledged all that was sent, as it does for a stopped process too.
  virtual bool isAcknowledged() const = 0;
  // The kernel's least measurement; zero if it has none.
  virtual std::chrono::microseconds roundTrip() const = 0;
};

class Dialer {
 public:
  // The channel closes when nobody holds it. Throws if this host cannot make a socket.
  virtual std::shared_ptr<Channel> dial(const Address& peer) = 0;

 protected:
  ~Dialer() = default;
};

}  // namespace nccl_ucx::oob
