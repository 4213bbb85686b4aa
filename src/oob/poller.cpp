#include "oob/poller.h"

#include <sys/epoll.h>

#include <algorithm>
#include <utility>

#include "base/log.h"
#include "oob/listening.h"

namespace nccl_ucx::oob {

Poller::Poller(FrameHandler onFrame, std::chrono::seconds idleTime)
    : onFrame_(std::move(onFrame)),
      idleTime_(idleTime),
      epoll_(FileDescriptor::from([] { return epoll_create1(EPOLL_CLOEXEC); }, "cannot watch sockets")) {}

Address Poller::listenOn(const Address& address, const PortRange& ports) {
  if (const auto found = listening_.find(address); found != listening_.end()) return found->second.address;
  const std::string what = "cannot listen on " + address.text();
  FileDescriptor socket;
  takePort(address, ports, [&](const Address& offered) {
    // An earlier job's sockets linger on the ports of a range. With reuse, a race for one shows in listen.
    socket = bindSocket(offered, !ports.isAny());
    if (!socket) return false;
    if (listen(socket.get(), INT32_MAX) == 0) return true;
    if (errno != EADDRINUSE) throw systemError(what);
    return false;
  });
  sockaddr_storage storage{};
  auto* name = reinterpret_cast<sockaddr*>(&storage);
  socklen_t length = sizeof storage;
  epoll_event event{EPOLLIN, {nullptr}};
  if (getsockname(socket.get(), name, &length) != 0 ||
      epoll_ctl(epoll_.get(), EPOLL_CTL_ADD, socket.get(), &event) != 0) {
    throw systemError(what);
  }
  return listening_.emplace(address, ListeningSocket{std::move(socket), Address::from(*name)})
      .first->second.address;
}

std::shared_ptr<Channel> Poller::dial(const Address& peer) {
  auto socket = std::make_shared<ControlSocket>(peer, epoll_.get(), idleTime_);
  sockets_.emplace(socket.get(), socket);
  return socket;
}

void Poller::forgetAuthenticated() {
  std::erase_if(unauthenticated_, std::mem_fn(&ControlSocket::isAuthenticated));
}

void Poller::serve() {
  std::array<epoll_event, 64> events;
  const int count = epoll_wait(epoll_.get(), events.data(), events.size(), 0);
  bool hasCallers = false;
  for (int i = 0; i < count; ++i) {
    if (events[i].data.ptr) {
      serve(static_cast<ControlSocket*>(events[i].data.ptr));
    } else {
      hasCallers = true;
    }
  }
  if (!hasCallers) return;
  for (const auto& [address, listening] : listening_) acceptFrom(listening);
}

void Poller::serve(ControlSocket* socket) {
  const std::shared_ptr<ControlSocket> held = sockets_.at(socket);
  for (const Frame& frame : socket->exchange()) onFrame_(held, frame);
  if (socket->loss()) drop(socket);
}

void Poller::acceptFrom(const ListeningSocket& listening) {
  for (size_t accepted = 0; accepted < kMaxUnauthenticated; ++accepted) {
    FileDescriptor caller = FileDescriptor::from(
        [&] { return accept4(listening.socket.get(), nullptr, nullptr, SOCK_NONBLOCK | SOCK_CLOEXEC); });
    if (!caller) {
      if (errno != EMFILE && errno != ENFILE) return;
      if (!std::exchange(warnedOfLimit_, true)) {
        log::warn(
            "cannot accept a peer's connection: this process is out of file descriptors; raise ulimit -n");
      }
      return watchListeningSockets(0);  // until the next tick, or the waiting call would keep us spinning
    }
    auto socket = std::make_shared<ControlSocket>(std::move(caller), epoll_.get(), idleTime_);
    sockets_.emplace(socket.get(), socket);
    unauthenticated_.push_back(socket.get());
    serve(socket.get());
    forgetAuthenticated();
    // A real peer that is turned away here calls again.
    if (unauthenticated_.size() > kMaxUnauthenticated) drop(unauthenticated_.front());
  }
}

void Poller::watchListeningSockets(uint32_t events) {
  acceptsPaused_ = events == 0;
  epoll_event event{events, {nullptr}};
  for (const auto& [address, listening] : listening_)
    epoll_ctl(epoll_.get(), EPOLL_CTL_MOD, listening.socket.get(), &event);
}

void Poller::tick(Clock::time_point now) {
  if (acceptsPaused_) watchListeningSockets(EPOLLIN);
  forgetAuthenticated();
  while (!unauthenticated_.empty() && now - unauthenticated_.front()->created() > kAuthenticationTime)
    drop(unauthenticated_.front());
  std::vector<ControlSocket*> unused;
  for (const auto& [socket, owner] : sockets_) {
    if (owner.use_count() == 1 && socket->mayBeDropped()) unused.push_back(socket);
  }
  for (ControlSocket* socket : unused) drop(socket);
}

void Poller::drop(ControlSocket* socket) {
  const std::shared_ptr<ControlSocket> held = std::move(sockets_.extract(socket).mapped());
  std::erase(unauthenticated_, socket);
  socket->close();
}

}  // namespace nccl_ucx::oob
