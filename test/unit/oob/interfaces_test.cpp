#include "oob/interfaces.h"

#include "base/text.h"
#include "oob/name_filter.h"
#include "support/catch.h"
#include "unit/helpers.h"
#include "unit/made_up_machine.h"

namespace nccl_ucx::test {
namespace {

using Interfaces = std::vector<oob::Interface>;

bool admits(const std::string& list, const std::string& name, int port = 1) {
  return oob::NameFilter(list).admits(name, port);
}

// "eth0=192.0.2.1,..."
std::string chosen(const Interfaces& interfaces, const Environment& environment = {}) {
  std::vector<std::string> names;
  for (const oob::Interface& each : oob::chooseInterfaces(interfaces, parseSettings(environment)).kept) {
    names.push_back(each.name + "=" + each.address.text());
  }
  return joined(names);
}

}  // namespace

TEST_CASE("an address prints as people write it", "[address]") {
  oob::Address ipv4 = ipAddress("192.0.2.1");
  oob::Address ipv6 = ipAddress("2001:db8::1");
  CHECK(ipv6.text() == "2001:db8::1");
  ipv4.port = ipv6.port = 5000;
  CHECK(ipv4.text() == "192.0.2.1:5000");
  CHECK(ipv6.text() == "[2001:db8::1]:5000");
  CHECK(oob::Address().text() == "no address");
}

TEST_CASE("any address survives the socket interface", "[address][property]") {
  Dice dice(1);
  for (int i = 0; i < 1000; ++i) {
    oob::Address address;
    const bool ipv6 = dice.flip();
    address.family = ipv6 ? AF_INET6 : AF_INET;
    std::generate_n(address.ip.begin(), ipv6 ? 16 : 4, [&] { return dice.below(256); });
    address.port = dice.below(65536);
    address.scope = ipv6 ? dice.below(100) : 0;
    sockaddr_storage storage;
    REQUIRE(address.to(storage) == (ipv6 ? 28 : 16));
    REQUIRE(oob::Address::from(reinterpret_cast<const sockaddr&>(storage)) == address);
  }
}

TEST_CASE("a name list follows NCCL's grammar", "[filter]") {
  CHECK(admits("", "mlx5_0"));
  CHECK(admits("mlx5_1", "mlx5_10"));
  CHECK_FALSE(admits("=mlx5_1", "mlx5_10"));
  CHECK(admits("=mlx5_0,mlx5_1", "mlx5_1"));
  CHECK_FALSE(admits("^mlx5_1", "mlx5_10"));
  CHECK(admits("^=mlx5_1", "mlx5_10"));
  CHECK(admits("mlx4_0:2", "mlx4_0", 2));
  CHECK_FALSE(admits("mlx4_0:2", "mlx4_0", 1));
  CHECK(admits("^mlx4_0:2", "mlx4_0", 1));
  CHECK(admits("mlx5_0:1:3:0", "mlx5_0", 1));
  CHECK(admits("mlx5_0::3", "mlx5_0", 2));
  CHECK(admits("\"= mlx5_0:1, mlx5_1 : 1,\"\r", "mlx5_1"));
  // Some machines have both rocep1s0f0 and roceP1s0f0.
  CHECK_FALSE(admits("rocep", "roceP1s0f0"));
  // NCCL passes over what follows a number.
  CHECK(admits("mlx5_0:1 mlx5_1:1", "mlx5_0"));
  CHECK_FALSE(admits("mlx5_0:1 mlx5_1:1", "mlx5_1"));
}

TEST_CASE("excluding is the opposite of including, and exact is within prefix", "[filter][property]") {
  Dice dice(2);
  for (int i = 0; i < 2000; ++i) {
    std::vector<std::string> entries(1 + dice.below(3));
    for (std::string& entry : entries) entry = "m" + dice.text("01", 2) + dice.pick({"", ":1", ":2"});
    const std::string list = joined(entries);
    const std::string name = "m" + dice.text("01", 2);
    CAPTURE(list, name);
    REQUIRE(admits("^" + list, name) != admits(list, name));
    REQUIRE(admits("^=" + list, name) != admits("=" + list, name));
    REQUIRE((admits(list, name) || !admits("=" + list, name)));
  }
}

TEST_CASE("interfaces are tried in NCCL's default order", "[interfaces]") {
  Interfaces interfaces;
  for (const char* name : {"virbr0", "lo", "docker0", "eth0", "ib0"}) {
    interfaces.push_back(interfaceAt(name, "192.0.2.1"));
    CHECK(chosen(interfaces) == std::string(name) + "=192.0.2.1");
  }
  interfaces.back().running = false;
  CHECK(chosen(interfaces) == "eth0=192.0.2.1");
}

TEST_CASE("an interface gives one address, of the family asked for", "[interfaces]") {
  const Interfaces interfaces{interfaceAt("lo", "127.0.0.1"),     interfaceAt("eth0", "192.0.2.1"),
                              interfaceAt("eth0:1", "192.0.2.2"), interfaceAt("usb0", "169.254.3.1"),
                              interfaceAt("lo", "::1"),           interfaceAt("eth0", "2001:db8::1"),
                              interfaceAt("eth0", "fe80::1"),     interfaceAt("eth1", "2001:db8::2"),
                              interfaceAt("veth0", "fe80::2")};
  CHECK(chosen(interfaces) == "eth0=192.0.2.1,eth1=2001:db8::2");
  CHECK(chosen(interfaces, {{"NCCL_SOCKET_FAMILY", "AF_INET"}}) == "eth0=192.0.2.1");
  CHECK(chosen(interfaces, {{"NCCL_SOCKET_FAMILY", "AF_INET6"}}) == "eth0=2001:db8::1,eth1=2001:db8::2");
  CHECK(chosen(interfaces, {{"NCCL_SOCKET_FAMILY", "AF_INET6"}, {"NCCL_SOCKET_IFNAME", "lo"}}) == "lo=::1");
  CHECK(chosen(interfaces, {{"NCCL_SOCKET_IFNAME", "^eth"}}) == "lo=127.0.0.1");
  CHECK(chosen(interfaces, {{"NCCL_SOCKET_IFNAME", "hsn"}}).empty());

  const oob::InterfaceChoice choice = oob::chooseInterfaces(interfaces, Settings());
  REQUIRE(choice.dropped.size() == 3);
  CHECK_THAT(choice.dropped[0].why, containsText("default order"));
  CHECK_THAT(choice.dropped[2].why, containsText("default order"));
}

TEST_CASE("a link-local address is taken if no other is routable, or is named in full", "[interfaces]") {
  const Interfaces interfaces{interfaceAt("eth0", "192.0.2.1"), interfaceAt("eth1", "169.254.3.1"),
                              interfaceAt("eth2", "fe80::1")};
  const auto with = [&](const char* list) { return chosen(interfaces, {{"NCCL_SOCKET_IFNAME", list}}); };
  CHECK(with("eth") == "eth0=192.0.2.1");
  CHECK(with("^docker,lo") == "eth0=192.0.2.1");
  CHECK(with("eth0,eth1") == "eth0=192.0.2.1,eth1=169.254.3.1");
  CHECK(with("^eth0") == "eth1=169.254.3.1,eth2=fe80::1");
}

TEST_CASE("a link-local address displaces no routable one", "[interfaces]") {
  const Interfaces interfaces{interfaceAt("usb0", "169.254.3.1"), interfaceAt("eth0", "169.254.4.1"),
                              interfaceAt("eth0", "192.0.2.1"), interfaceAt("ib0", "fe80::1")};
  CHECK(chosen(interfaces) == "eth0=192.0.2.1");
  CHECK(chosen(interfaces, {{"NCCL_SOCKET_IFNAME", "eth0"}}) == "eth0=192.0.2.1");
  CHECK(chosen(interfaces, {{"NCCL_SOCKET_IFNAME", "ib"}}) == "ib0=fe80::1");
}

TEST_CASE("a port range reads as people write it", "[interfaces]") {
  const auto rangeOf = [](const char* text) {
    return parseSettings({{"NCCL_NET_UCX_PORT_RANGE", text}}).portRange;
  };
  for (const char* text : {"61000-61999", "61000:61999", "'61000 - 61999'\r", "61000\t61999"}) {
    CAPTURE(text);
    CHECK((rangeOf(text).first == 61000 && rangeOf(text).last == 61999));
  }
  CHECK((rangeOf("61000").first == 61000 && rangeOf("61000").last == 61000));
  CHECK((rangeOf("").isAny() && rangeOf("0").isAny()));
  for (const char* text : {"61999-61000", "61000-", "-5", "61000-70000", "1-2-3", "1,2", "high"}) {
    CAPTURE(text);
    CHECK_THAT(refusal(Status::InvalidUsage, [&] { rangeOf(text); }), containsText("is not valid"));
  }
}

TEST_CASE("the root's subnet picks the interface", "[interfaces]") {
  const Interfaces interfaces{interfaceAt("eth0", "192.0.2.1"), interfaceAt("eth1", "198.51.100.1", 25),
                              interfaceAt("eth2", "2001:db8::1", 64)};
  CHECK(chosen(interfaces, {{"NCCL_COMM_ID", "198.51.100.127:5000"}}) == "eth1=198.51.100.1");
  CHECK(chosen(interfaces, {{"NCCL_COMM_ID", "[2001:db8::9]:5000"}}) == "eth2=2001:db8::1");
  CHECK(chosen(interfaces, {{"NCCL_COMM_ID", "198.51.100.128:5000"}}) == chosen(interfaces));
}

TEST_CASE("this machine lists its loopback interface", "[interfaces]") {
  CHECK(chosen(oob::systemInterfaces(), {{"NCCL_SOCKET_IFNAME", "=lo"}}) == "lo=127.0.0.1");
}

}  // namespace nccl_ucx::test
