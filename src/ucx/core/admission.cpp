#include "ucx/core/admission.h"

#include <fcntl.h>
#include <pthread.h>
#include <sys/epoll.h>
#include <ucs/async/async_fwd.h>
#include <ucs/sys/sock.h>

#include <algorithm>
#include <mutex>
#include <optional>
#include <span>
#include <unordered_map>

#include "base/imports.h"
#include "base/random.h"
#include "base/scoped.h"
#include "ucx/config/library.h"

namespace nccl_ucx::ucx {
namespace {

// Callers without a token, beyond one for each endpoint that expects its peer.
constexpr size_t kSpareCallers = 64;

// The sockets that UCT holds for us. The lock also guards every gate and pass.
struct Sockets {
  struct Entry {
    FileDescriptor descriptor;
    Pass* pass = nullptr;
    std::optional<Token> unsent{};
  };

  std::mutex mutex;
  std::unordered_map<int, Entry> byNumber;

  Entry& adopt(int socket) {
    fcntl(socket, F_SETFD, FD_CLOEXEC);
    return byNumber[socket] = {FileDescriptor::from([&] { return socket; })};
  }
};

// Never destroyed, since UCX may call at exit. A forked child has closed them all.
Sockets& sockets() {
  static Sockets* all = [] {
    pthread_atfork(nullptr, nullptr, [] { all = new Sockets; });
    return new Sockets;
  }();
  return *all;
}

struct Dial {
  Pass* pass;
  Token token;
  uint32_t scope;
  int error = 0;
};

// What the calling thread is doing, if it is doing it for us.
thread_local Gate* opening = nullptr;
thread_local Dial* dialling = nullptr;
thread_local int* admitted = nullptr;

// Ignores errors, since the socket is of no use without the watch and is soon dropped.
void watchEdges(const FileDescriptor& epoll, int socket) {
  epoll_event event{EPOLLIN | EPOLLRDHUP | EPOLLET, {.fd = socket}};
  epoll_ctl(epoll.get(), EPOLL_CTL_ADD, socket, &event);
}

oob::Address localAddressOf(int socket) {
  sockaddr_storage storage{};
  socklen_t length = sizeof storage;
  getsockname(socket, reinterpret_cast<sockaddr*>(&storage), &length);
  return oob::Address::from(reinterpret_cast<sockaddr&>(storage));
}

}  // namespace

struct Redirects {
  // UCT's handler is registered for no event, so its listener is never without a gate.
  static ucs_status_t setEventHandler(ucs_async_mode_t mode, int descriptor, ucs_event_set_types_t events,
                                      ucs_async_event_cb_t handler, void* argument,
                                      ucs_async_context_t* context) noexcept {
    Gate* const gate = opening;
    if (!gate) return ucs_async_set_event_handler(mode, descriptor, events, handler, argument, context);
    gate->acceptInUct_ = [=] { handler(descriptor, events, argument); };
    gate->listener_ = descriptor;
    watchEdges(gate->epoll_, descriptor);
    {
      const std::lock_guard lock(sockets().mutex);
      sockets().adopt(descriptor);
    }
    const auto ignore = [](int, ucs_event_set_types_t, void*) {};
    const ucs_status_t status = ucs_async_set_event_handler(mode, descriptor, 0, ignore, nullptr, context);
    if (status != UCS_OK) return status;
    return ucs_async_set_event_handler(mode, gate->epoll_.get(), UCS_EVENT_SET_EVREAD, serve, gate, context);
  }

  static void serve(int epoll, ucs_event_set_types_t /*events*/, void* argument) noexcept try {
    Gate& gate = *static_cast<Gate*>(argument);
    std::array<epoll_event, 64> events;
    const int count = std::max(0, epoll_wait(epoll, events.data(), events.size(), 0));
    for (const epoll_event& event : std::span(events).first(count)) {
      std::unique_lock lock(sockets().mutex);
      if (event.data.fd == gate.listener_) gate.acceptCallers();
      int socket = gate.admit(event.data.fd, event.events != EPOLLIN);
      lock.unlock();
      if (socket < 0) continue;
      const Scoped during(admitted, &socket);
      gate.acceptInUct_();
    }
  } catch (const std::bad_alloc&) {
    // The caller is dropped, and its path opens again.
  }

  // Any other error would make UCT close the listener.
  static ucs_status_t accept(int listener, sockaddr* address, socklen_t* length, int* socket) noexcept {
    if (!admitted) return ucs_socket_accept(listener, address, length, socket);
    *socket = std::exchange(*admitted, -1);
    if (*socket < 0) return UCS_ERR_NO_PROGRESS;
    getpeername(*socket, address, length);
    return UCS_OK;
  }

  static ucs_status_t connect(int socket, const sockaddr* destination) noexcept try {
    if (!dialling) return ucs_socket_connect(socket, destination);
    oob::Address peer = oob::Address::from(*destination);
    if (peer.needsScope()) peer.scope = dialling->scope;
    {
      const std::lock_guard lock(sockets().mutex);
      Pass& pass = *dialling->pass;
      sockets().adopt(socket).unsent = dialling->token;
      pass.hold(socket);
      // Only two endpoints of one interface both dial.
      if (peer != localAddressOf(pass.gate_.listener_)) pass.expectNobody();
    }
    sockaddr_storage storage{};
    const socklen_t length = peer.to(storage);
    if (::connect(socket, reinterpret_cast<sockaddr*>(&storage), length) == 0) return UCS_OK;
    if (errno == EINPROGRESS) return UCS_INPROGRESS;
    dialling->error = errno;
    return UCS_ERR_UNREACHABLE;
  } catch (const std::bad_alloc&) {
    return UCS_ERR_NO_MEMORY;
  }

  // UCT makes this call once for a socket that it has dialled, ahead of all else.
  static ucs_status_t send(int socket, const void* data, size_t size) noexcept {
    std::unique_lock lock(sockets().mutex);
    const auto found = sockets().byNumber.find(socket);
    const std::optional<Token> token =
        found == sockets().byNumber.end() ? std::nullopt : std::exchange(found->second.unsent, std::nullopt);
    lock.unlock();
    // If this fails, so does the call below.
    if (token) ::send(socket, token->data(), sizeof *token, MSG_NOSIGNAL | MSG_MORE);
    return ucs_socket_send(socket, data, size);
  }

  static void close(int* socket) noexcept {
    const std::lock_guard lock(sockets().mutex);
    const auto ours = sockets().byNumber.extract(*socket);
    if (!ours) return ucs_close_fd(socket);
    if (Pass* pass = ours.mapped().pass; pass) pass->socket_ = -1;
    *socket = -1;
  }
};

Gate::Gate(const Domain& domain)
    : epoll_(FileDescriptor::from([] { return epoll_create1(EPOLL_CLOEXEC); }, "cannot watch sockets")) {
  const auto redirect = [&](const char* name, auto* replacement) {
    if (redirectImport(domain.component(), name, reinterpret_cast<const void*>(replacement))) return;
    throw Error(Status::System, "UCX " + libraryDescription() + " does not call " + name +
                                    ", so strangers cannot be kept off its TCP port; use another release");
  };
  sockets();
  redirect("ucs_close_fd", Redirects::close);
  redirect("ucs_socket_send", Redirects::send);
  redirect("ucs_socket_connect", Redirects::connect);
  redirect("ucs_socket_accept", Redirects::accept);
  redirect("ucs_async_set_event_handler", Redirects::setEventHandler);
}

Gate::~Gate() {
  if (listener_ >= 0) ucs_async_remove_handler(epoll_.get(), /*sync=*/1);
}

ucs_status_t Gate::guard(const std::function<ucs_status_t()>& open) {
  const Scoped during(opening, this);
  const ucs_status_t status = open();
  if (status != UCS_OK || listener_ >= 0) return status;
  throw Error(Status::System, "UCX " + libraryDescription() +
                                  " listens in a way that this plugin does not know, so strangers cannot be "
                                  "kept off its TCP port; use another release");
}

// A peer's token is nearly always there already, so its socket is looked at before a flood can push it out.
void Gate::acceptCallers() {
  const auto accept = [&] { return accept4(listener_, nullptr, nullptr, SOCK_NONBLOCK | SOCK_CLOEXEC); };
  for (size_t left = kSpareCallers / 2; left > 0; --left) {
    FileDescriptor caller = FileDescriptor::from(accept);
    if (!caller) return;
    watchEdges(epoll_, callers_.emplace_back(std::move(caller)).get());
    dropSurplus();
  }
  epoll_event more{EPOLLIN | EPOLLET, {.fd = listener_}};
  epoll_ctl(epoll_.get(), EPOLL_CTL_MOD, listener_, &more);
}

int Gate::admit(int socket, bool hasEnded) {
  const auto place = std::ranges::find(callers_, socket, &FileDescriptor::get);
  if (place == callers_.end()) return -1;
  Token shown{};
  const bool isWhole = recv(socket, shown.data(), sizeof shown, MSG_PEEK) == sizeof shown;
  if (!isWhole && !hasEnded) return -1;
  FileDescriptor caller = std::move(*place);
  callers_.erase(place);
  epoll_ctl(epoll_.get(), EPOLL_CTL_DEL, socket, nullptr);
  // Compared in one go, so that the time taken tells nothing.
  const auto pass = std::ranges::find_if(expected_, [&](const Pass* each) {
    return ((shown[0] ^ each->token_[0]) | (shown[1] ^ each->token_[1])) == 0;
  });
  if (!isWhole || pass == expected_.end()) return -1;
  recv(socket, shown.data(), sizeof shown, 0);
  sockets().byNumber[socket] = {std::move(caller)};
  (*pass)->hold(socket);
  (*pass)->expectNobody();
  return socket;
}

void Gate::dropSurplus() {
  while (callers_.size() > (expected_.empty() ? 0 : expected_.size() + kSpareCallers)) callers_.pop_front();
}

Pass::Pass(Gate& gate) : gate_(gate), token_{randomNumber(), randomNumber()} {
  const std::lock_guard lock(sockets().mutex);
  gate.expected_.push_back(this);
}

Pass::~Pass() {
  const std::lock_guard lock(sockets().mutex);
  expectNobody();
  hold(-1);
}

void Pass::hold(int socket) {
  for (const auto& [number, pass] : {std::pair<int, Pass*>(socket_, nullptr), {socket, this}}) {
    if (const auto found = sockets().byNumber.find(number); found != sockets().byNumber.end())
      found->second.pass = pass;
  }
  socket_ = socket;
}

void Pass::expectNobody() {
  std::erase(gate_.expected_, this);
  gate_.dropSurplus();
}

void Pass::dial(const Token& peers, uint32_t scope, const std::function<void()>& connect) {
  Dial dial{this, peers, scope};
  const Scoped during(dialling, &dial);
  try {
    connect();
  } catch (const Error& error) {
    if (dial.error == 0) throw;
    const std::string reason = std::generic_category().message(dial.error);
    if (dial.error != EADDRNOTAVAIL && dial.error != ENOBUFS)
      throw Error(Status::Remote, error.what() + (" (" + reason + ")"));
    throw Error(Status::System, "this host has run out of TCP ports or socket memory (" + reason + ")");
  }
}

void Pass::withSocket(const std::function<void(int)>& use) const {
  const std::lock_guard lock(sockets().mutex);
  if (socket_ >= 0) use(socket_);
}

}  // namespace nccl_ucx::ucx
