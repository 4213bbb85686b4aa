// Tells the control sockets between two ranks from their data sockets, so that a fault can strike one kind.
#pragma once

#include <netinet/in.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "oob/handle.h"
#include "support/harness.h"

namespace nccl_ucx::test {

// Both ends of each get an error, as from a firewall that has forgotten them. ThreadSanitizer would take
// the C library's calls for races with the plugin's use of the socket.
inline void resetSockets(const std::vector<int>& sockets) {
  const sockaddr nowhere{AF_UNSPEC, {}};
  for (const int socket : sockets) {
    const long held = syscall(SYS_dup, socket);  // the plugin may close its own at once
    syscall(SYS_connect, held, &nowhere, sizeof nowhere);
    // As after a real reset, a read must find the end of the stream if a write has taken the error.
    syscall(SYS_shutdown, held, SHUT_RD);
    syscall(SYS_close, held);
  }
}

class ControlSockets {
 public:
  // Both ranks construct it at the same point.
  ControlSockets(Rank& rank, Net& net) {
    const Listener listener = net.listenFor(rank.peer());
    EXPECT_OK(net.plugin().closeListen(listener.comm));
    ports_ = {oob::decodeHandle(listener.handle).address.port,
              oob::decodeHandle(rank.hear<Handle>(rank.peer())).address.port};
  }

  // This process's connected sockets of each kind.
  std::vector<int> descriptors() const { return connected(true); }
  std::vector<int> dataDescriptors() const { return connected(false); }

  void dropTheirPackets() const {
    dropIncomingPackets("tcp sport " + portSet());
    dropIncomingPackets("tcp dport " + portSet());
  }
  // An nftables expression.
  std::string dataPackets() const { return "tcp sport != " + portSet() + " tcp dport != " + portSet(); }

 private:
  std::string portSet() const { return "{ " + show(ports_[0]) + ", " + show(ports_[1]) + " }"; }

  std::vector<int> connected(bool control) const {
    std::vector<int> found;
    for (const std::string& name : listDirectory("/proc/self/fd")) {
      const int descriptor = std::stoi(name);
      const int local = portOf(descriptor, getsockname);
      const int remote = portOf(descriptor, getpeername);
      const bool isControl = std::ranges::count(ports_, local) + std::ranges::count(ports_, remote) > 0;
      if (remote != 0 && isControl == control) found.push_back(descriptor);
    }
    return found;
  }

  static int portOf(int descriptor, decltype(getsockname) ask) {
    sockaddr_in address{};
    socklen_t length = sizeof address;
    const bool isIp =
        ask(descriptor, reinterpret_cast<sockaddr*>(&address), &length) == 0 && address.sin_family == AF_INET;
    return isIp ? ntohs(address.sin_port) : 0;
  }

  std::array<int, 2> ports_{};
};

}  // namespace nccl_ucx::test
