#include "oob/interfaces.h"

#include <ifaddrs.h>
#include <net/if.h>
#include <netdb.h>

#include <algorithm>
#include <memory>

#include "base/status.h"
#include "base/text.h"
#include "oob/name_filter.h"
#include "oob/route.h"

namespace nccl_ucx::oob {
namespace {

using Interfaces = std::vector<Interface>;

bool holds(const Interfaces& interfaces, const std::string& device) {
  return std::ranges::count(interfaces, device, &Interface::device) != 0;
}

template <class Predicate>
Interfaces firstAddresses(const Interfaces& interfaces, Predicate admits) {
  Interfaces found;
  for (const Interface& interface : interfaces) {
    if (admits(interface) && !holds(found, interface.device())) found.push_back(interface);
  }
  return found;
}

Interfaces named(const Interfaces& interfaces, std::string_view list) {
  const NameFilter filter(list);
  return firstAddresses(interfaces, [&](const Interface& each) { return filter.admits(each.name); });
}

// For "HOST:PORT" or "[IPV6]:PORT". No address if it does not resolve, which NCCL itself reports.
Address resolve(const std::string& root) {
  std::string host = root.substr(0, root.rfind(':'));
  if (host.starts_with('[')) host = host.substr(1, host.find(']') - 1);
  addrinfo* found = nullptr;
  if (getaddrinfo(host.c_str(), nullptr, nullptr, &found) != 0) return {};
  return Address::from(*std::unique_ptr<addrinfo, decltype(&freeaddrinfo)>(found, freeaddrinfo)->ai_addr);
}

Interfaces onSubnetOf(const Interfaces& interfaces, const Address& root) {
  Interfaces found = firstAddresses(interfaces, [&](const Interface& each) { return each.reaches(root); });
  found.resize(std::min<size_t>(found.size(), 1));
  return found;
}

Interfaces inDefaultOrder(const Interfaces& interfaces, const std::string& root) {
  // Unlike NCCL, this passes over an ib0 that nobody has configured, if another interface is routable.
  Interfaces routable = interfaces;
  std::erase_if(routable, [](const Interface& each) { return each.address.isLinkLocal(); });
  Interfaces found = named(routable, "ib");
  if (found.empty() && !root.empty()) found = onSubnetOf(interfaces, resolve(root));
  if (found.empty()) found = named(routable, "^docker,lo,virbr");
  for (const char* list : {"ib", "^docker,lo,virbr", "docker", "lo", "virbr"}) {
    if (found.empty()) found = named(interfaces, list);
  }
  return found;
}

// An interface that nobody has configured still has a link-local address, and often leads nowhere. So beside
// a routable first choice, it is taken only if the user gave its whole name.
bool isUnaskedLinkLocal(const Interface& interface, const Interface& first, std::string_view list) {
  if (!interface.address.isLinkLocal() || first.address.isLinkLocal()) return false;
  return !NameFilter(list).namesInFull(interface.name);
}

}  // namespace

bool Interface::reaches(const Address& other) const {
  if (other.scope != 0 && other.scope != address.scope) return false;
  for (size_t i = 0; i < other.ip.size(); ++i) {
    if ((address.ip[i] ^ other.ip[i]) & netmask.ip[i]) return false;
  }
  return address.family == other.family;
}

std::vector<Interface> systemInterfaces() {
  ifaddrs* first = nullptr;
  if (getifaddrs(&first) != 0) throw systemError("cannot list the network interfaces");
  const std::unique_ptr<ifaddrs, decltype(&freeifaddrs)> owner(first, freeifaddrs);
  Interfaces interfaces;
  for (const ifaddrs* each = first; each; each = each->ifa_next) {
    if (!each->ifa_addr || !each->ifa_netmask) continue;
    const Address address = Address::from(*each->ifa_addr);
    if (address.family == AF_UNSPEC) continue;
    const bool running = (each->ifa_flags & IFF_RUNNING) != 0;
    interfaces.push_back({each->ifa_name, address, Address::from(*each->ifa_netmask), running});
  }
  return interfaces;
}

Address presentAddress(const std::string& interface, const Address& known) {
  const Route::Kind route = findRoute(known, known).kind;
  if (known.needsScope() || route == Route::Kind::Local || route == Route::Kind::Unknown) return known;
  const std::vector<Interface> all = systemInterfaces();
  const auto found = std::ranges::find_if(all, [&](const Interface& each) {
    return each.device() == interface && each.address.family == known.family && !each.address.needsScope();
  });
  return found == all.end() ? known : found->address;
}

const char* whyUnusable(const Interface& interface, SocketFamily family) {
  if (!interface.running) return "it is down";
  if (family != SocketFamily::Any &&
      (family == SocketFamily::Ipv4) != (interface.address.family == AF_INET)) {
    return "it has no address of the family in NCCL_SOCKET_FAMILY";
  }
  return nullptr;
}

InterfaceChoice chooseInterfaces(const std::vector<Interface>& interfaces, const Settings& settings) {
  Interfaces usable = interfaces;
  std::erase_if(usable, [&](const Interface& each) { return whyUnusable(each, settings.socketFamily); });
  // Linux lists IPv4 first, but a sandbox's kernel may not.
  std::ranges::stable_sort(usable, {}, [](const Interface& each) {
    return std::pair(each.address.isLinkLocal(), each.address.family != AF_INET);
  });

  InterfaceChoice choice;
  Interfaces ncclTakes;
  std::string whyNot;
  if (settings.socketInterfaces.empty()) {
    ncclTakes = inDefaultOrder(usable, settings.rootAddress);
    choice.why = "first in NCCL's default order";
    whyNot = "later in NCCL's default order; NCCL_SOCKET_IFNAME can choose it";
  } else {
    ncclTakes = named(usable, settings.socketInterfaces);
    choice.why = "chosen by NCCL_SOCKET_IFNAME=" + settings.socketInterfaces;
    whyNot = "not " + choice.why;
  }
  for (const Interface& each : ncclTakes) {
    if (isUnaskedLinkLocal(each, ncclTakes.front(), settings.socketInterfaces)) {
      choice.dropped.push_back({each.device(),
                                "its address is link-local and another interface is routable; to use it, "
                                "give its full name in NCCL_SOCKET_IFNAME"});
    } else if (choice.kept.size() >= kMaxInterfaces &&
               !NameFilter(settings.socketInterfaces).namesInFull(each.name)) {
      choice.dropped.push_back(
          {each.device(), formatted("NCCL takes %zu interfaces at most; NCCL_SOCKET_IFNAME can choose which",
                                    kMaxInterfaces)});
    } else {
      choice.kept.push_back(each);
    }
  }
  for (const Interface& each : firstAddresses(
           interfaces, [&](const Interface& other) { return !holds(ncclTakes, other.device()); })) {
    choice.dropped.push_back(
        {each.device(), holds(usable, each.device()) ? whyNot : whyUnusable(each, settings.socketFamily)});
  }
  return choice;
}

}  // namespace nccl_ucx::oob
