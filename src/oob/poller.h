#pragma once

#include <deque>
#include <functional>
#include <map>
#include <memory>
#include <unordered_map>

#include "base/port_range.h"
#include "oob/control_socket.h"

namespace nccl_ucx::oob {

// This process's listening sockets and control sockets. The caller serialises access.
class Poller {
 public:
  // Limits on callers that have not shown a handle's secret yet.
  static constexpr size_t kMaxUnauthenticated = 64;
  static constexpr std::chrono::seconds kAuthenticationTime{10};

  using FrameHandler = std::function<void(const std::shared_ptr<Channel>&, const Frame&)>;

  // `idleTime` is for the sockets' keepalive.
  Poller(FrameHandler onFrame, std::chrono::seconds idleTime);

  // Readable when `serve` has work.
  int descriptor() const { return epoll_.get(); }

  // Returns the address with its port; one socket serves every call for an address.
  Address listenOn(const Address& address, const PortRange& ports);
  // As in Dialer.
  std::shared_ptr<Channel> dial(const Address& peer);

  // Neither waits.
  void serve();
  void tick(Clock::time_point now);

 private:
  struct ListeningSocket {
    FileDescriptor socket;
    Address address;
  };

  void acceptFrom(const ListeningSocket& listening);
  void serve(ControlSocket* socket);
  void drop(ControlSocket* socket);
  void forgetAuthenticated();
  void watchListeningSockets(uint32_t events);

  const FrameHandler onFrame_;
  const std::chrono::seconds idleTime_;
  FileDescriptor epoll_;
  std::map<Address, ListeningSocket> listening_;
  bool acceptsPaused_ = false;
  bool warnedOfLimit_ = false;
  std::unordered_map<ControlSocket*, std::shared_ptr<ControlSocket>> sockets_;
  std::deque<ControlSocket*> unauthenticated_;  // oldest first
};

}  // namespace nccl_ucx::oob
