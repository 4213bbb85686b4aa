#include "ucx/device/sysfs.h"

#include <arpa/inet.h>
#include <fnmatch.h>

#include <algorithm>
#include <charconv>
#include <cstring>
#include <filesystem>
#include <fstream>

#include "base/text.h"

namespace nccl_ucx::ucx {
namespace {

namespace fs = std::filesystem;

constexpr int kUnknownSpeed = 10'000;           // what NCCL assumes
constexpr std::string_view kAmazon = "0x1d0f";  // the PCI vendor
constexpr int64_t kMostSpeed = 100'000'000;

// Empty if it cannot be read, which is how sysfs says "does not apply".
std::string firstLine(const fs::path& file) {
  std::string line;
  std::getline(std::ifstream(file), line);
  return line;
}

// With mlx5_2 before mlx5_10.
std::vector<std::string> namesIn(const fs::path& folder) {
  std::vector<std::string> names;
  std::error_code absent;
  for (const auto& entry : fs::directory_iterator(folder, absent)) names.push_back(entry.path().filename());
  std::ranges::sort(names, [](const auto& a, const auto& b) { return strverscmp(a.c_str(), b.c_str()) < 0; });
  return names;
}

bool exists(const fs::path& path) {
  std::error_code absent;
  return fs::exists(path, absent);
}

// The PCI function that a device is, or hangs from as virtio's and mlx5's sub-functions do.
fs::path pciFunctionOf(const fs::path& device) {
  std::error_code absent;
  for (fs::path path = fs::canonical(device / "device", absent); path.has_filename();
       path = path.parent_path()) {
    if (fnmatch("????:??:??.[0-7]", path.filename().c_str(), 0) == 0) return path;
  }
  return {};
}

// NCCL takes the ports of one card for one NIC if they share a path.
std::string firstFunctionOf(const fs::path& function) {
  if (function.empty()) return {};
  std::string first = function;
  first.back() = '0';
  return ucx::exists(first) ? first : function.string();
}

// From "b859:9f03:00d4:1e2a".
uint64_t readGuid(const fs::path& file) {
  std::string digits = firstLine(file);
  std::erase(digits, ':');
  uint64_t guid = 0;
  std::from_chars(digits.data(), digits.data() + digits.size(), guid, 16);
  return guid;
}

int plausibleSpeed(int64_t speed) {
  return speed > 0 && speed <= kMostSpeed ? static_cast<int>(speed) : kUnknownSpeed;
}

// From "200 Gb/sec (4X HDR)".
int readRate(const fs::path& file) {
  const std::string rate = firstLine(file);
  float gigabits = 0;
  std::from_chars(rate.data(), rate.data() + rate.size(), gigabits);
  return plausibleSpeed(static_cast<int64_t>(gigabits * 1000));
}

}  // namespace

std::string Gid::text() const {
  constexpr std::string_view kIpv4 = "::ffff:";
  std::array<char, INET6_ADDRSTRLEN> buffer{};
  const std::string_view ip = inet_ntop(AF_INET6, address.data(), buffer.data(), buffer.size());
  return formatted("%d (%s, v%d)", index, buffer.data() + (ip.starts_with(kIpv4) ? kIpv4.size() : 0),
                   version);
}

std::vector<RdmaPort> Sysfs::rdmaPorts() const {
  const fs::path adapters = root_ + "/class/infiniband";
  std::vector<std::string> names = namesIn(adapters);
  std::ranges::stable_sort(names, {}, [&](const std::string& name) {
    const std::string address = pciFunctionOf(adapters / name).filename();
    return std::pair(address.empty(), address);
  });

  std::vector<RdmaPort> ports;
  for (const std::string& name : names) {
    const fs::path adapter = adapters / name;
    for (const std::string& number : namesIn(adapter / "ports")) {
      const fs::path folder = adapter / "ports" / number;
      RdmaPort& port = ports.emplace_back();
      port.adapter = name;
      port.number = static_cast<int>(parseInteger(number).value_or(0));
      port.active = firstLine(folder / "state").ends_with("ACTIVE");
      port.roce = firstLine(folder / "link_layer") == "Ethernet";
      port.infiniBand = firstLine(folder / "link_layer") == "InfiniBand";
      port.guid = readGuid(adapter / "sys_image_guid");
      if (port.guid == 0) port.guid = readGuid(adapter / "node_guid");
      port.pciPath = firstFunctionOf(pciFunctionOf(adapter));
      std::error_code absent;
      const fs::path physical = fs::canonical(adapter / "device/physfn", absent);
      port.cardPciPath = physical.empty() ? port.pciPath : firstFunctionOf(physical);
      port.efa = firstLine(adapter / "device/vendor") == kAmazon;
      // A bonded port states the rate of one of its links.
      const std::string interface = firstLine(folder / "gid_attrs/ndevs/0");
      const bool bonded = ucx::exists(root_ + "/class/net/" + interface + "/bonding");
      port.speed = bonded ? interfaceSpeed(interface) : readRate(folder / "rate");
    }
  }
  return ports;
}

std::optional<int> Sysfs::partitionKey(const RdmaPort& port, int index) const {
  const std::string file = formatted("%s/class/infiniband/%s/ports/%d/pkeys/%d", root_.c_str(),
                                     port.adapter.c_str(), port.number, index);
  const int key = static_cast<int>(parseInteger(firstLine(file)).value_or(0) & kPartitionKeyBits);
  if (key == 0) return {};
  return key;
}

std::vector<Gid> Sysfs::gids(const RdmaPort& port) const {
  const fs::path folder =
      formatted("%s/class/infiniband/%s/ports/%d", root_.c_str(), port.adapter.c_str(), port.number);
  std::vector<Gid> gids;
  for (const std::string& index : namesIn(folder / "gids")) {
    // An entry has no type if it is empty, or belongs to another network namespace.
    const std::string type = firstLine(folder / "gid_attrs/types" / index);
    Gid gid{static_cast<int>(parseInteger(index).value_or(0)), {}, type.ends_with("v2") ? 2 : 1};
    if (!type.empty() && inet_pton(AF_INET6, firstLine(folder / "gids" / index).c_str(), &gid.address) == 1)
      gids.push_back(gid);
  }
  return gids;
}

std::string Sysfs::pciPath(const std::string& function) const {
  std::error_code absent;
  return fs::canonical(root_ + "/bus/pci/devices/" + function, absent);
}

bool Sysfs::hasSlingshot() const {
  return !namesIn(root_ + "/class/cxi").empty();
}

std::vector<std::string> Sysfs::interfaces() const {
  return namesIn(root_ + "/class/net");
}

bool Sysfs::hasCarrier(const std::string& device, bool rdma) const {
  if (!rdma) return !firstLine(root_ + "/class/net/" + device + "/operstate").ends_with("down");
  const size_t colon = device.rfind(':');
  const std::string port = device.substr(0, colon) + "/ports/" + device.substr(colon + 1);
  return !firstLine(root_ + "/class/infiniband/" + port + "/state").ends_with("DOWN");
}

int Sysfs::interfaceSpeed(const std::string& name) const {
  return plausibleSpeed(parseInteger(firstLine(root_ + "/class/net/" + name + "/speed")).value_or(0));
}

std::string Sysfs::interfacePciPath(const std::string& name) const {
  constexpr std::string_view kLower = "lower_";
  const fs::path folder = root_ + "/class/net/" + name;
  if (const fs::path function = pciFunctionOf(folder); !function.empty()) return function;
  for (const std::string& entry : namesIn(folder)) {
    if (!entry.starts_with(kLower)) continue;
    if (std::string path = interfacePciPath(entry.substr(kLower.size())); !path.empty()) return path;
  }
  return {};
}

}  // namespace nccl_ucx::ucx
