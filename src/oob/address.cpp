#include "oob/address.h"

#include <arpa/inet.h>
#include <netinet/in.h>

#include <cstring>

#include "base/text.h"

namespace nccl_ucx::oob {

Address Address::from(const sockaddr& address) {
  Address result;
  if (address.sa_family == AF_INET) {
    const auto& ipv4 = reinterpret_cast<const sockaddr_in&>(address);
    std::memcpy(result.ip.data(), &ipv4.sin_addr, sizeof ipv4.sin_addr);
    result.family = AF_INET;
    result.port = ntohs(ipv4.sin_port);
  } else if (address.sa_family == AF_INET6) {
    const auto& ipv6 = reinterpret_cast<const sockaddr_in6&>(address);
    std::memcpy(result.ip.data(), &ipv6.sin6_addr, sizeof ipv6.sin6_addr);
    result.scope = ipv6.sin6_scope_id;
    result.family = AF_INET6;
    result.port = ntohs(ipv6.sin6_port);
  }
  return result;
}

socklen_t Address::to(sockaddr_storage& address) const {
  const auto store = [&](const auto& specific) -> socklen_t {
    address = {};
    std::memcpy(&address, &specific, sizeof specific);
    return sizeof specific;
  };
  if (family == AF_INET6) {
    sockaddr_in6 ipv6{};
    ipv6.sin6_family = family;
    ipv6.sin6_port = htons(port);
    ipv6.sin6_scope_id = scope;
    std::memcpy(&ipv6.sin6_addr, ip.data(), sizeof ipv6.sin6_addr);
    return store(ipv6);
  }
  sockaddr_in ipv4{};
  ipv4.sin_family = family;
  ipv4.sin_port = htons(port);
  std::memcpy(&ipv4.sin_addr, ip.data(), sizeof ipv4.sin_addr);
  return store(ipv4);
}

bool Address::isLoopback() const {
  return family == AF_INET ? ip[0] == IN_LOOPBACKNET
                           : std::memcmp(ip.data(), &in6addr_loopback, ip.size()) == 0;
}

bool Address::isLinkLocal() const {
  return family == AF_INET ? ip[0] == 169 && ip[1] == 254 : ip[0] == 0xfe && (ip[1] & 0xc0) == 0x80;
}

std::string Address::text() const {
  std::array<char, INET6_ADDRSTRLEN> host{};
  if (!inet_ntop(family, ip.data(), host.data(), host.size())) return "no address";
  if (port == 0) return host.data();
  return formatted(family == AF_INET6 ? "[%s]:%d" : "%s:%d", host.data(), port);
}

}  // namespace nccl_ucx::oob
