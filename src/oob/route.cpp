#include "oob/route.h"

#include <linux/fib_rules.h>
#include <linux/rtnetlink.h>
#include <net/if.h>

#include <cstring>

namespace nccl_ucx::oob {
namespace {

template <size_t IpSize>
Route askForRoute(const Address& from, const Address& to, unsigned interface) {
  struct Attribute {
    rtattr header;
    std::array<uint8_t, IpSize> ip;
  };
  const auto attribute = [](uint16_t type, const Address& address) {
    Attribute made{{sizeof(Attribute), type}, {}};
    std::memcpy(made.ip.data(), address.ip.data(), IpSize);
    return made;
  };
  struct {
    nlmsghdr header;
    rtmsg route;
    Attribute source;
    Attribute destination;
    rtattr output;
    uint32_t interface;
  } question{
      {},       {}, attribute(RTA_SRC, from), attribute(RTA_DST, to), {RTA_LENGTH(sizeof(uint32_t)), RTA_OIF},
      interface};
  question.header.nlmsg_len = sizeof question;
  question.header.nlmsg_type = RTM_GETROUTE;
  question.header.nlmsg_flags = NLM_F_REQUEST;
  question.route.rtm_family = from.family;
  question.route.rtm_src_len = question.route.rtm_dst_len = IpSize * 8;
  question.route.rtm_flags = RTM_F_FIB_MATCH;

  const FileDescriptor kernel = openRouteSocket();
  struct {
    nlmsghdr header;
    rtmsg route;
    std::array<std::byte, 1024> attributes;
  } answer{};
  if (send(kernel.get(), &question, sizeof question, 0) < 0) return {};
  const ssize_t size = recv(kernel.get(), &answer, sizeof answer, MSG_DONTWAIT);
  using enum Route::Kind;
  if (size < 0) return {};
  if (answer.header.nlmsg_type == NLMSG_ERROR) {
    int error = 0;
    std::memcpy(&error, &answer.route, sizeof error);
    return {error == -ENETUNREACH || error == -EHOSTUNREACH ? None : Unknown};
  }
  Route route{answer.route.rtm_type == RTN_LOCAL ? Local : Link};
  ssize_t left = size - static_cast<ssize_t>(NLMSG_LENGTH(sizeof(rtmsg)));
  for (const rtattr* entry = RTM_RTA(&answer.route); RTA_OK(entry, left); entry = RTA_NEXT(entry, left)) {
    std::array<char, IF_NAMESIZE> name{};
    if (entry->rta_type == RTA_GATEWAY || entry->rta_type == RTA_VIA || entry->rta_type == RTA_MULTIPATH) {
      route.kind = Gateway;
      if (entry->rta_type != RTA_GATEWAY) continue;
      route.gateway.family = to.family;
      std::memcpy(route.gateway.ip.data(), RTA_DATA(entry), IpSize);
    } else if (entry->rta_type == RTA_OIF &&
               if_indextoname(*static_cast<const unsigned*>(RTA_DATA(entry)), name.data())) {
      route.interface = name.data();
    }
  }
  return route;
}

}  // namespace

FileDescriptor openRouteSocket() {
  return FileDescriptor::from([] { return socket(AF_NETLINK, SOCK_RAW | SOCK_CLOEXEC, NETLINK_ROUTE); });
}

Route findRoute(const Address& source, const Address& destination, unsigned interface) {
  if (source.family != destination.family) return {};
  return source.family == AF_INET6 ? askForRoute<16>(source, destination, interface)
                                   : askForRoute<4>(source, destination, interface);
}

bool routesBySource() {
  struct {
    nlmsghdr header;
    fib_rule_hdr rule;
  } question{{sizeof question, RTM_GETRULE, NLM_F_REQUEST | NLM_F_DUMP, 0, 0}, {}};
  const FileDescriptor kernel = openRouteSocket();
  if (send(kernel.get(), &question, sizeof question, 0) < 0) return true;
  alignas(nlmsghdr) std::array<std::byte, 8192> answer;
  for (ssize_t left = 0; (left = recv(kernel.get(), answer.data(), answer.size(), MSG_DONTWAIT)) > 0;) {
    for (auto* entry = reinterpret_cast<nlmsghdr*>(answer.data()); NLMSG_OK(entry, left);
         entry = NLMSG_NEXT(entry, left)) {
      if (entry->nlmsg_type != RTM_NEWRULE) return entry->nlmsg_type != NLMSG_DONE;
      if (static_cast<const fib_rule_hdr*>(NLMSG_DATA(entry))->src_len > 0) return true;
    }
  }
  return true;
}

}  // namespace nccl_ucx::oob
