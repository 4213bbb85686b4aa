#include "link/switchboard.h"

#include <sys/epoll.h>

#include <algorithm>
#include <utility>

#include "base/log.h"

namespace nccl_ucx::link {

Switchboard::Switchboard(Handler& handler, std::chrono::seconds peerTimeout)
    : handler_(handler),
      peerTimeout_(peerTimeout),
      poller_(FileDescriptor::from([] { return epoll_create1(EPOLL_CLOEXEC); }, "cannot watch sockets")) {}

Address Switchboard::listenOn(const Address& address) {
  if (const auto found = doors_.find(address); found != doors_.end()) return found->second.address;
  const std::string what = "cannot listen on " + address.text();
  FileDescriptor socket = FileDescriptor::from(
      [&] { return ::socket(address.family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0); }, what);
  sockaddr_storage storage{};
  auto* name = reinterpret_cast<sockaddr*>(&storage);
  socklen_t length = address.to(storage);
  epoll_event event{EPOLLIN, {nullptr}};
  if (bind(socket.get(), name, length) != 0 || listen(socket.get(), INT32_MAX) != 0 ||
      getsockname(socket.get(), name, &length) != 0 ||
      epoll_ctl(poller_.get(), EPOLL_CTL_ADD, socket.get(), &event) != 0) {
    throw systemError(what);
  }
  return doors_.emplace(address, Door{std::move(socket), Address::from(*name)}).first->second.address;
}

std::shared_ptr<Link> Switchboard::linkTo(const Address& peer) {
  if (const auto found = outbound_.find(peer); found != outbound_.end()) return links_.at(found->second);
  auto link = std::make_shared<Link>(peer, poller_.get(), peerTimeout_);
  links_.emplace(link.get(), link);
  outbound_.emplace(peer, link.get());
  return link;
}

void Switchboard::trust(const Link& link) {
  std::erase(strangers_, &link);
}

void Switchboard::serve() {
  std::array<epoll_event, 64> events;
  const int count = epoll_wait(poller_.get(), events.data(), events.size(), 0);
  bool knocked = false;
  for (int i = 0; i < count; ++i) {
    if (events[i].data.ptr) {
      serve(static_cast<Link*>(events[i].data.ptr));
    } else {
      knocked = true;
    }
  }
  if (!knocked) return;
  for (const auto& [address, door] : doors_) admit(door);
}

void Switchboard::serve(Link* link) {
  const std::shared_ptr<Link> held = links_.at(link);
  for (const Frame& frame : link->exchange()) handler_.onFrame(held, frame);
  if (link->loss()) drop(link);
}

void Switchboard::admit(const Door& door) {
  for (size_t admitted = 0; admitted < kMaxStrangers; ++admitted) {
    sockaddr_storage storage{};
    auto* name = reinterpret_cast<sockaddr*>(&storage);
    socklen_t length = sizeof storage;
    FileDescriptor socket = FileDescriptor::from(
        [&] { return accept4(door.socket.get(), name, &length, SOCK_NONBLOCK | SOCK_CLOEXEC); });
    if (!socket) {
      if (errno != EMFILE && errno != ENFILE) return;
      if (!std::exchange(warnedOfLimit_, true)) {
        log::warn("cannot take a peer's call: out of descriptors; raise ulimit -n");
      }
      return watchDoors(0);  // until the next sweep, or the waiting call would keep us spinning
    }
    auto link = std::make_shared<Link>(std::move(socket), Address::from(*name), poller_.get(), peerTimeout_);
    links_.emplace(link.get(), link);
    strangers_.push_back(link.get());
    serve(link.get());
    // A real peer that is turned away here calls again.
    if (strangers_.size() > kMaxStrangers) drop(strangers_.front());
  }
}

void Switchboard::watchDoors(uint32_t events) {
  doorsShut_ = events == 0;
  epoll_event event{events, {nullptr}};
  for (const auto& [address, door] : doors_)
    epoll_ctl(poller_.get(), EPOLL_CTL_MOD, door.socket.get(), &event);
}

void Switchboard::sweep(Clock::time_point now) {
  if (doorsShut_) watchDoors(EPOLLIN);
  while (!strangers_.empty() && now - strangers_.front()->born() > kStrangerLife) drop(strangers_.front());
  std::vector<Link*> unused;
  for (const auto& [peer, link] : outbound_) {
    if (links_.at(link).use_count() == 1 && !link->hasOutput()) unused.push_back(link);
  }
  for (Link* link : unused) drop(link);
  for (const auto& [link, owner] : links_) link->checkTime(now);
}

void Switchboard::drop(Link* link) {
  const std::shared_ptr<Link> held = std::move(links_.extract(link).mapped());
  std::erase(strangers_, link);
  if (const auto found = outbound_.find(link->peer()); found != outbound_.end() && found->second == link) {
    outbound_.erase(found);
  }
  link->hangUp();
  if (held.use_count() > 1) handler_.onLoss(*link, *link->loss());
}

}  // namespace nccl_ucx::link
