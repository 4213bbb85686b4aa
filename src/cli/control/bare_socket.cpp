#include "cli/control/bare_socket.h"

#include <ifaddrs.h>
#include <net/if.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/socket.h>

#include <array>
#include <cstring>
#include <vector>

#include "base/file_descriptor.h"
#include "base/status.h"
#include "cli/control/options.h"

// Only an agent calls these, so unlike a real plugin's entries they may throw.
namespace nccl_ucx::cli {
namespace {

struct Interface {
  std::string name;
  sockaddr_storage address;
};

struct Socket;

struct SocketRequest {
  Socket* socket;
  char* data;
  int size;
  int moved;
};

struct Socket {
  FileDescriptor descriptor;
  bool sends = false;
  std::array<SocketRequest, kMaxDepth> requests{};
  unsigned posted = 0;
};

std::vector<Interface> interfaces;
static_assert(sizeof(sockaddr_storage) <= NCCL_NET_HANDLE_MAXSIZE);

int checked(int result, const char* call) {
  if (result < 0) throw systemError(call);
  return result;
}

Socket* adopt(int descriptor, bool sends) {
  const int on = 1;
  setsockopt(descriptor, IPPROTO_TCP, TCP_NODELAY, &on, sizeof on);
  return new Socket{FileDescriptor::from([=] { return descriptor; }), sends};
}

ncclResult_t findInterfaces(ncclDebugLogger_t) {
  ifaddrs* list = nullptr;
  checked(getifaddrs(&list), "getifaddrs");
  // IPv4 addresses come first, and the bench takes the first device of a name.
  for (const ifaddrs* entry = list; entry; entry = entry->ifa_next) {
    const int family = entry->ifa_addr ? entry->ifa_addr->sa_family : AF_UNSPEC;
    if ((family != AF_INET && family != AF_INET6) || !(entry->ifa_flags & IFF_RUNNING)) continue;
    Interface& interface = interfaces.emplace_back(Interface{entry->ifa_name, {}});
    std::memcpy(&interface.address, entry->ifa_addr,
                family == AF_INET ? sizeof(sockaddr_in) : sizeof(sockaddr_in6));
  }
  freeifaddrs(list);
  return ncclSuccess;
}

ncclResult_t listenSocket(int device, void* handle, void** listener) {
  sockaddr_storage address = interfaces.at(device).address;
  auto* generic = reinterpret_cast<sockaddr*>(&address);
  socklen_t length = sizeof address;
  const int descriptor = checked(socket(address.ss_family, SOCK_STREAM | SOCK_NONBLOCK, 0), "socket");
  *listener = adopt(descriptor, false);
  checked(bind(descriptor, generic, length), "bind");
  checked(listen(descriptor, 1), "listen");
  checked(getsockname(descriptor, generic, &length), "getsockname");
  std::memcpy(handle, &address, sizeof address);
  return ncclSuccess;
}

ncclResult_t connectSocket(int, void* handle, void** comm) {
  sockaddr_storage address;
  std::memcpy(&address, handle, sizeof address);
  const int descriptor = checked(socket(address.ss_family, SOCK_STREAM, 0), "socket");
  *comm = adopt(descriptor, true);
  checked(connect(descriptor, reinterpret_cast<sockaddr*>(&address), sizeof address), "connect");
  return ncclSuccess;
}

ncclResult_t acceptSocket(void* listener, void** comm) {
  const int descriptor = accept(static_cast<Socket*>(listener)->descriptor.get(), nullptr, nullptr);
  *comm = descriptor < 0 && errno == EAGAIN ? nullptr : adopt(checked(descriptor, "accept"), false);
  return ncclSuccess;
}

ncclResult_t post(void* comm, void* data, int size, int, void*, void** request) {
  auto* socket = static_cast<Socket*>(comm);
  SocketRequest& transfer = socket->requests[socket->posted++ % kMaxDepth];
  transfer = {socket, static_cast<char*>(data), size, 0};
  *request = &transfer;
  return ncclSuccess;
}

ncclResult_t test(void* request, int* done, int* size) {
  auto& [socket, data, total, moved] = *static_cast<SocketRequest*>(request);
  const int descriptor = socket->descriptor.get();
  const ssize_t count = socket->sends
                            ? send(descriptor, data + moved, total - moved, MSG_DONTWAIT | MSG_NOSIGNAL)
                            : recv(descriptor, data + moved, total - moved, MSG_DONTWAIT);
  if (count == 0 || (count < 0 && errno != EAGAIN)) return ncclRemoteError;
  if (count > 0) moved += static_cast<int>(count);
  *done = moved == total;
  if (size) *size = total;
  return ncclSuccess;
}

ncclResult_t closeSocket(void* comm) {
  delete static_cast<Socket*>(comm);
  return ncclSuccess;
}

}  // namespace

const ncclNet_v6_t& bareSocketTable() {
  static const ncclNet_v6_t table{
      .name = "bare",
      .init = findInterfaces,
      .devices =
          [](int* count) {
            *count = static_cast<int>(interfaces.size());
            return ncclSuccess;
          },
      .getProperties =
          [](int device, ncclNetProperties_v6_t* properties) {
            *properties = {};
            properties->name = interfaces.at(device).name.data();
            return ncclSuccess;
          },
      .listen = listenSocket,
      .connect = connectSocket,
      .accept = acceptSocket,
      .regMr = [](void*, void*, int, int, void**) { return ncclSuccess; },
      .regMrDmaBuf = nullptr,
      .deregMr = [](void*, void*) { return ncclSuccess; },
      .isend = post,
      .irecv = [](void* comm, int, void** data, int* sizes, int*, void**,
                  void** request) { return post(comm, *data, *sizes, 0, nullptr, request); },
      .iflush = nullptr,
      .test = test,
      .closeSend = closeSocket,
      .closeRecv = closeSocket,
      .closeListen = closeSocket,
  };
  return table;
}

}  // namespace nccl_ucx::cli
