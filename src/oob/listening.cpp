#include "oob/listening.h"

#include "base/random.h"

namespace nccl_ucx::oob {

FileDescriptor bindSocket(const Address& address, bool reuseAddress) {
  const std::string what = "cannot listen on " + address.text();
  FileDescriptor socket = FileDescriptor::from(
      [&] { return ::socket(address.family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0); }, what);
  const int reuse = reuseAddress;
  sockaddr_storage storage{};
  const socklen_t length = address.to(storage);
  if (setsockopt(socket.get(), SOL_SOCKET, SO_REUSEADDR, &reuse, sizeof reuse) == 0 &&
      bind(socket.get(), reinterpret_cast<sockaddr*>(&storage), length) == 0) {
    return socket;
  }
  if (errno != EADDRINUSE) throw systemError(what);
  return {};
}

void takePort(Address address, const PortRange& range, const std::function<bool(const Address&)>& take) {
  const std::string what = "cannot listen on " + address.text();
  if (range.isAny()) {
    if (take(address)) return;
    throw Error(Status::System, what + ": this host has run out of TCP ports");
  }
  const unsigned first = std::max<unsigned>(range.first, 1);
  const unsigned count = range.last - first + 1;
  // The ranks of a host start together, and would otherwise race for each port in turn.
  const uint64_t start = randomNumber() % count;
  for (unsigned i = 0; i < count; ++i) {
    address.port = first + (start + i) % count;
    if (take(address)) return;
  }
  throw Error(Status::System, formatted("%s: the ports of %s=%u-%u are used up; widen that range",
                                        what.c_str(), range.variable.c_str(), range.first, range.last));
}

}  // namespace nccl_ucx::oob
