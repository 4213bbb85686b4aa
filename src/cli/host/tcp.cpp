#include "cli/host/tcp.h"

#include <netdb.h>
#include <netinet/tcp.h>

#include <algorithm>
#include <charconv>
#include <memory>
#include <optional>
#include <utility>

#include "base/status.h"
#include "base/text.h"
#include "cli/host/errors.h"

namespace nccl_ucx::cli {
namespace {

using Addresses = std::unique_ptr<addrinfo, decltype(&freeaddrinfo)>;

Addresses resolve(const std::string& host, int port) {
  addrinfo hints{};
  hints.ai_socktype = SOCK_STREAM;
  addrinfo* found = nullptr;
  const int error = getaddrinfo(host.c_str(), std::to_string(port).c_str(), &hints, &found);
  if (error != 0) throw UnknownHost("cannot resolve " + host + ": " + gai_strerror(error));
  return {found, freeaddrinfo};
}

void setOption(const FileDescriptor& socket, int level, int option, int value) {
  setsockopt(socket.get(), level, option, &value, sizeof value);
}

// Small segments cross a link with a wrong MTU, so that the command can diagnose that link from both ends.
FileDescriptor openSocket(int family, int flags = 0) {
  constexpr int kSegmentBytes = 1024;
  FileDescriptor opened =
      FileDescriptor::from([=] { return socket(family, SOCK_STREAM | SOCK_CLOEXEC | flags, 0); });
  setOption(opened, IPPROTO_TCP, TCP_MAXSEG, kSegmentBytes);
  return opened;
}

}  // namespace

std::string Endpoint::text() const {
  if (host.empty()) return "port " + std::to_string(port);
  return (host.find(':') == std::string::npos ? host : "[" + host + "]") + ":" + std::to_string(port);
}

Endpoint parseEndpoint(const std::string& text, int defaultPort) {
  std::string host(cleaned(text));
  std::optional<std::string> port;
  const size_t colon = host.rfind(':');
  if (!host.empty() && host.find_first_not_of("0123456789") == std::string::npos) {
    port = std::exchange(host, "");
  } else if (colon != std::string::npos && (colon == host.find(':') || host[colon - 1] == ']')) {
    port = host.substr(colon + 1);
    host.resize(colon);
  }
  if (host.starts_with('[') && host.ends_with(']')) host = host.substr(1, host.size() - 2);
  if (!port) return {host, defaultPort};

  uint16_t number = 0;
  const char* end = port->data() + port->size();
  if (std::from_chars(port->data(), end, number) != std::from_chars_result{end, {}}) {
    throw UsageError("'" + text + "' is not HOST or HOST:PORT with a port up to 65535");
  }
  return {host, number};
}

std::string numericAddressOf(const std::string& host) {
  const Addresses address = resolve(host, 0);
  char text[NI_MAXHOST] = "";
  getnameinfo(address->ai_addr, address->ai_addrlen, text, sizeof text, nullptr, 0, NI_NUMERICHOST);
  return text;
}

FileDescriptor listenAt(Endpoint& endpoint) {
  // One IPv6 socket takes both families, where the kernel has IPv6.
  const std::string anyHost = openSocket(AF_INET6) ? "::" : "0.0.0.0";
  const Addresses address = resolve(endpoint.host.empty() ? anyHost : endpoint.host, endpoint.port);
  FileDescriptor listener = openSocket(address->ai_family, SOCK_NONBLOCK);
  setOption(listener, SOL_SOCKET, SO_REUSEADDR, 1);
  setOption(listener, IPPROTO_IPV6, IPV6_V6ONLY, 0);
  setOption(listener, IPPROTO_TCP, TCP_NODELAY, 1);  // accepted sockets inherit it
  if (bind(listener.get(), address->ai_addr, address->ai_addrlen) != 0 ||
      listen(listener.get(), SOMAXCONN) != 0) {
    const int error = errno;
    throw systemError("cannot listen on " + endpoint.text(), error);
  }
  sockaddr_in6 bound{};  // the port lies at the same offset in both families
  socklen_t length = sizeof bound;
  getsockname(listener.get(), reinterpret_cast<sockaddr*>(&bound), &length);
  endpoint.port = ntohs(bound.sin6_port);
  return listener;
}

FileDescriptor acceptFrom(const FileDescriptor& listener) {
  return FileDescriptor::from([&] { return accept4(listener.get(), nullptr, nullptr, SOCK_CLOEXEC); });
}

FileDescriptor connectTo(const Endpoint& endpoint, Clock::time_point deadline) {
  const Addresses addresses = resolve(endpoint.host, endpoint.port);
  int error = 0;
  for (const addrinfo* address = addresses.get(); address; address = address->ai_next) {
    FileDescriptor connection = openSocket(address->ai_family);
    // A silent address leaves time for the next.
    const int64_t left = std::chrono::ceil<std::chrono::seconds>(deadline - Clock::now()).count();
    const timeval limit{std::max<int64_t>(address->ai_next ? left / 2 : left, 1), 0};
    setsockopt(connection.get(), SOL_SOCKET, SO_SNDTIMEO, &limit, sizeof limit);
    setOption(connection, IPPROTO_TCP, TCP_NODELAY, 1);
    if (connect(connection.get(), address->ai_addr, address->ai_addrlen) == 0) return connection;
    error = errno == EINPROGRESS ? ETIMEDOUT : errno;
  }
  throw systemError("cannot reach " + endpoint.text(), error);
}

}  // namespace nccl_ucx::cli
