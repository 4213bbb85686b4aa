#pragma once

#include <sys/socket.h>

#include <array>
#include <compare>
#include <cstdint>
#include <string>

namespace nccl_ucx::oob {

// An IP address and port, in a form that can travel between hosts as it is.
struct Address {
  std::array<uint8_t, 16> ip{};  // IPv4 takes the first four bytes
  uint32_t scope = 0;            // the local interface of a link-local IPv6 address
  uint16_t family = AF_UNSPEC;
  uint16_t port = 0;

  static Address from(const sockaddr& address);
  // Returns the length used.
  socklen_t to(sockaddr_storage& address) const;
  // "192.0.2.1:5000" or "[2001:db8::1]:5000"; the address alone if the port is 0.
  std::string text() const;

  bool isIp() const { return family == AF_INET || family == AF_INET6; }
  bool isLoopback() const;
  bool isLinkLocal() const;
  bool needsScope() const { return family == AF_INET6 && isLinkLocal(); }

  auto operator<=>(const Address&) const = default;
};

}  // namespace nccl_ucx::oob
