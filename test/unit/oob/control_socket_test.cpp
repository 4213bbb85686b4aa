#include "oob/control_socket.h"

#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/epoll.h>

#include "oob/listening.h"
#include "support/catch.h"

namespace nccl_ucx::test {
namespace {

oob::Address addressOf(const FileDescriptor& socket) {
  sockaddr_in bound{};
  socklen_t length = sizeof bound;
  REQUIRE(getsockname(socket.get(), reinterpret_cast<sockaddr*>(&bound), &length) == 0);
  return oob::Address::from(reinterpret_cast<sockaddr&>(bound));
}

FileDescriptor newEpoll() {
  return FileDescriptor::from([] { return epoll_create1(EPOLL_CLOEXEC); }, "cannot poll");
}

}  // namespace

TEST_CASE("a refused control socket counts no frame as acknowledged") {
  const FileDescriptor unheard = oob::bindSocket({.ip = {127, 0, 0, 1}, .family = AF_INET}, false);
  const FileDescriptor epoll = newEpoll();
  oob::ControlSocket socket(addressOf(unheard), epoll.get(), std::chrono::seconds(1));
  epoll_event event{};
  REQUIRE(epoll_wait(epoll.get(), &event, 1, 30'000) == 1);
  CHECK_FALSE(socket.isAcknowledged());

  socket.exchange();
  REQUIRE(socket.loss());
  socket.send(oob::Ping{});
  CHECK_FALSE(socket.isAcknowledged());
}

// The kernel reports a socket's error once, to whichever call comes first.
TEST_CASE("a control socket that times out is not taken for closed, though a write finds it first") {
  const FileDescriptor listener = oob::bindSocket({.ip = {127, 0, 0, 1}, .family = AF_INET}, false);
  const int room = 1;
  REQUIRE(setsockopt(listener.get(), SOL_SOCKET, SO_RCVBUF, &room, sizeof room) == 0);
  REQUIRE(listen(listener.get(), 1) == 0);

  FileDescriptor dialled = oob::bindSocket({.ip = {127, 0, 0, 1}, .family = AF_INET}, false);
  const int milliseconds = 500;
  REQUIRE(setsockopt(dialled.get(), IPPROTO_TCP, TCP_USER_TIMEOUT, &milliseconds, sizeof milliseconds) == 0);
  sockaddr_storage address{};
  const socklen_t length = addressOf(listener).to(address);
  REQUIRE(
      (connect(dialled.get(), reinterpret_cast<sockaddr*>(&address), length) == 0 || errno == EINPROGRESS));

  const FileDescriptor epoll = newEpoll();
  oob::ControlSocket socket(std::move(dialled), epoll.get(), std::chrono::seconds(1));
  epoll_event event{};
  // Nobody reads these, so the window stays shut until the socket times out.
  for (int i = 0; i < 20; ++i) socket.send(oob::Disconnect{{}, std::string(400, 'x')});
  REQUIRE(epoll_wait(epoll.get(), &event, 1, 30'000) == 1);
  REQUIRE((event.events & EPOLLERR) != 0);

  socket.send(oob::Ping{});
  socket.exchange();
  const std::optional<oob::Channel::Loss> loss = socket.loss();
  CHECK((loss && loss->kind == oob::Channel::Loss::Kind::Silent));
}

}  // namespace nccl_ucx::test
