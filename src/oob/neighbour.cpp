#include "oob/neighbour.h"

#include <linux/rtnetlink.h>
#include <net/if.h>
#include <netinet/in.h>

#include <cstring>
#include <optional>
#include <thread>

#include "base/file_descriptor.h"
#include "oob/route.h"

namespace nccl_ucx::oob {
namespace {

constexpr uint16_t kDiscardPort = 9;

// A NUD_ state, which is NUD_NONE if there is no entry. Empty before Linux 5.0.
std::optional<uint16_t> stateOf(const Address& neighbour, unsigned interface) {
  struct {
    nlmsghdr header;
    ndmsg entry;
    rtattr attribute;
    std::array<uint8_t, 16> ip;
  } question{{}, {}, {}, neighbour.ip};
  question.attribute = {static_cast<uint16_t>(RTA_LENGTH(neighbour.family == AF_INET6 ? 16 : 4)), NDA_DST};
  question.header.nlmsg_len = NLMSG_LENGTH(sizeof(ndmsg)) + question.attribute.rta_len;
  question.header.nlmsg_type = RTM_GETNEIGH;
  question.header.nlmsg_flags = NLM_F_REQUEST;
  question.entry.ndm_family = neighbour.family;
  question.entry.ndm_ifindex = static_cast<int>(interface);

  const FileDescriptor kernel = openRouteSocket();
  struct {
    nlmsghdr header;
    ndmsg entry;
  } answer{};
  if (send(kernel.get(), &question, question.header.nlmsg_len, 0) < 0 ||
      recv(kernel.get(), &answer, sizeof answer, MSG_DONTWAIT) < 0)
    return std::nullopt;
  if (answer.header.nlmsg_type != NLMSG_ERROR) return answer.entry.ndm_state;
  int error = 0;
  std::memcpy(&error, &answer.entry, sizeof error);
  return error == -ENOENT ? std::optional<uint16_t>(NUD_NONE) : std::nullopt;
}

// Without privileges, only a packet makes the kernel look. If this fails, the entry stays as it was.
void sendEmptyDatagram(const Address& source, Address destination, unsigned interface) {
  const FileDescriptor udp =
      FileDescriptor::from([&] { return socket(source.family, SOCK_DGRAM | SOCK_CLOEXEC, 0); });
  const bool isIpv6 = source.family == AF_INET6;
  const uint32_t index = htonl(interface);
  destination.port = kDiscardPort;
  sockaddr_storage from{};
  sockaddr_storage to{};
  if (setsockopt(udp.get(), isIpv6 ? IPPROTO_IPV6 : IPPROTO_IP, isIpv6 ? IPV6_UNICAST_IF : IP_UNICAST_IF,
                 &index, sizeof index) == 0 &&
      bind(udp.get(), reinterpret_cast<sockaddr*>(&from), source.to(from)) == 0)
    sendto(udp.get(), "", 0, MSG_DONTWAIT, reinterpret_cast<sockaddr*>(&to), destination.to(to));
}

}  // namespace

bool isResolvingNextHop(const Address& source, const Address& destination, int milliseconds) {
  const Route own = findRoute(source, source);
  const unsigned interface = own.kind == Route::Kind::Local ? if_nametoindex(own.interface.c_str()) : 0;
  if (interface == 0) return false;
  const Route route = findRoute(source, destination, interface);
  const Address& hop = route.gateway.isIp() && route.interface == own.interface ? route.gateway : destination;

  const std::optional<uint16_t> before = stateOf(hop, interface);
  if (before != NUD_NONE && before != NUD_FAILED) return before == NUD_INCOMPLETE;
  sendEmptyDatagram(source, destination, interface);
  for (int left = milliseconds; stateOf(hop, interface) == NUD_INCOMPLETE; --left) {
    if (left == 0) return true;
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
  }
  return false;
}

}  // namespace nccl_ucx::oob
