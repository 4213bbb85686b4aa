// Meson runs this case by its tag, in a network namespace of its own.
#include "oob/neighbour.h"

#include <arpa/inet.h>

#include <cstdlib>

#include "support/catch.h"

namespace nccl_ucx::test {
namespace {

oob::Address ipOf(const std::string& text) {
  oob::Address address{.family = static_cast<uint16_t>(text.find(':') == text.npos ? AF_INET : AF_INET6)};
  REQUIRE(inet_pton(address.family, text.c_str(), address.ip.data()) == 1);
  return address;
}

void shell(const std::string& script) {
  REQUIRE(std::system(("set -e; PATH=$PATH:/usr/sbin:/sbin; " + script).c_str()) == 0);
}

}  // namespace

TEST_CASE("a next hop that does not answer is noticed without waiting for it", "[.netns]") {
  shell(
      "ip link set lo up; ip link add rail0 up type veth peer name switch; ip link set switch up;"
      "ip address add 192.0.2.1/24 dev rail0; ip address add 2001:db8::1/64 dev rail0 nodad;"
      "until ip link show rail0 | grep -q 'state UP'; do sleep 0.05; done;"
      // Another rail has the better route, which RDMA on this one does not take.
      "ip address add 203.0.113.1/24 dev switch; ip route add 198.51.100.0/24 via 203.0.113.254 metric 1;"
      "ip route add 198.51.100.0/24 via 192.0.2.254 metric 2; ip route add 2001:db8:1::/64 via 2001:db8::fe");
  for (const auto& [own, peer, hop] : {std::array<std::string, 3>{"192.0.2.1", "192.0.2.2", "192.0.2.2"},
                                       {"192.0.2.1", "198.51.100.1", "192.0.2.254"},
                                       {"2001:db8::1", "2001:db8::2", "2001:db8::2"},
                                       {"2001:db8::1", "2001:db8:1::1", "2001:db8::fe"}}) {
    CAPTURE(peer);
    CHECK(oob::isResolvingNextHop(ipOf(own), ipOf(peer), 1));
    shell("ip neighbour replace " + hop + " dev rail0 nud failed");
    CHECK(oob::isResolvingNextHop(ipOf(own), ipOf(peer), 1));
    shell("ip neighbour replace " + hop + " dev rail0 lladdr 02:00:00:00:00:01 nud stale");
    CHECK(!oob::isResolvingNextHop(ipOf(own), ipOf(peer), 1));
  }
  CHECK(!oob::isResolvingNextHop(ipOf("192.0.2.77"), ipOf("192.0.2.3"), 1));
}

}  // namespace nccl_ucx::test
