#include "net/device_table.h"

#include <algorithm>
#include <set>

#include "base/connection.h"
#include "base/log.h"
#include "base/text.h"

namespace nccl_ucx::net {
namespace {

constexpr size_t kMaxDevices = 128;  // NCCL's own limit
constexpr size_t kMaxNameSize = 250;
constexpr int kMaxComms = 1 << 20;

// NCCL keeps these pointers, even past the last `finalize`.
char* forever(const std::string& text) {
  static std::mutex mutex;
  static auto* const kept = new std::set<std::string>;
  const std::lock_guard lock(mutex);
  return const_cast<char*>(kept->insert(text).first->c_str());
}

}  // namespace

DeviceTable::DeviceTable(std::vector<ucx::Device> ports, const Settings& settings, const Entries& earlier)
    : ports_(std::move(ports)), fuses_(settings.mergeNics), sortsByPlane_(settings.sortMergedNics) {
  for (const ucx::Device& port : ports_) {
    entries_.push_back({port.rdma ? port.ncclName : port.name, {static_cast<int>(entries_.size())}});
  }
  if (earlier.size() > entries_.size() && std::equal(entries_.begin(), entries_.end(), earlier.begin())) {
    inherited_ = earlier;
  }
}

DeviceTable::Entries DeviceTable::entries() const {
  const std::lock_guard lock(mutex_);
  return entries_.size() == ports_.size() && !inherited_.empty() ? inherited_ : entries_;
}

int DeviceTable::count() const {
  const std::lock_guard lock(mutex_);
  return static_cast<int>(entries_.size());
}

std::string DeviceTable::summary() const {
  std::vector<std::string> names;
  names.reserve(ports_.size());
  for (const ucx::Device& port : ports_)
    names.push_back(formatted("[%zu]%s", names.size(), port.name.c_str()));
  return joined(names, " ");
}

const DeviceTable::Entry& DeviceTable::entry(int device) const {
  const std::lock_guard lock(mutex_);
  if (entries_.size() == ports_.size() && device >= portCount() && device < std::ssize(inherited_)) {
    entries_.insert(entries_.end(), inherited_.begin() + portCount(), inherited_.end());
  }
  if (device < 0 || static_cast<size_t>(device) >= entries_.size()) {
    throw Error(Status::InvalidArgument,
                formatted("there is no device %d: the last is %zu", device, entries_.size() - 1));
  }
  return entries_[device];
}

ncclNetProperties_v12_t DeviceTable::properties(int device) const {
  const Entry& chosen = entry(device);
  const ucx::Device& first = ports_[chosen.ports[0]];
  ncclNetProperties_v12_t properties{};
  properties.name = forever(chosen.name);
  properties.pciPath = first.pciPath.empty() ? nullptr : forever(first.pciPath);
  properties.guid = first.guid;
  properties.port = first.port;
  properties.ptrSupport = NCCL_PTR_HOST | NCCL_PTR_CUDA | NCCL_PTR_DMABUF;
  for (const int index : chosen.ports) {
    if (ports_[index].gpu == ucx::GpuAccess::None) properties.ptrSupport = NCCL_PTR_HOST;
    if (!ports_[index].takesDmaBuf) properties.ptrSupport &= ~NCCL_PTR_DMABUF;
    if (ports_[index].needsFlush()) properties.forceFlush = 1;
    properties.speed += ports_[index].speed;
    properties.vProps.devs[properties.vProps.ndevs++] = index;
  }
  properties.maxComms = kMaxComms;
  properties.maxRecvs = kMaxGroupSize;
  properties.netDeviceType = NCCL_NET_DEVICE_HOST;
  properties.maxP2pBytes = properties.maxCollBytes = kMaxMessageSize;
  properties.maxMultiRequestSize = 1;
  const bool onOneRail =
      std::ranges::all_of(chosen.ports, [&](int index) { return ports_[index].rail == first.rail; });
  properties.railId = static_cast<int16_t>(onOneRail ? first.rail : NCCL_NET_ID_UNDEF);
  properties.planeId = static_cast<int16_t>(planeOf(chosen.ports));
  return properties;
}

// NCCL joins only devices of one plane. As in its own transport, that of a fused device is the set of its
// ports' planes: a bit for each, counted in the order in which they first occur on this host.
int DeviceTable::planeOf(const std::vector<int>& ports) const {
  constexpr int kFusedBit = 14;
  std::vector<int> planes{NCCL_NET_ID_UNDEF};
  for (const ucx::Device& port : ports_) {
    if (std::ranges::count(planes, port.plane) == 0) planes.push_back(port.plane);
  }
  if (ports.size() == 1 || planes.size() == 1) return ports_[ports[0]].plane;
  int set = 1 << kFusedBit;
  for (const int index : ports)
    set |= 1 << (std::ranges::find(planes, ports_[index].plane) - planes.begin()) % kFusedBit;
  return set;
}

std::vector<int> DeviceTable::portsOfAll(std::span<const int> devices) const {
  std::vector<int> ports;
  for (const int device : devices) {
    for (const int index : portsOf(device)) {
      if (std::ranges::count(ports, index) == 0) ports.push_back(index);
    }
  }
  // The two ends pair their ports in order, and one plane may not reach another.
  if (sortsByPlane_) std::ranges::stable_sort(ports, {}, [&](int index) { return ports_[index].plane; });
  return ports;
}

bool DeviceTable::mayFuse(std::span<const int> devices) const {
  const std::vector<int> ports = portsOfAll(devices);
  if (ports.size() <= 1) return true;
  const ucx::Device& first = ports_[ports[0]];
  if (!fuses_) {
    log::info("not fusing %s with other ports: NCCL_IB_MERGE_NICS=0", first.name.c_str());
    return false;
  }
  const auto unlike =
      std::ranges::find_if(ports, [&](int index) { return ports_[index].roce != first.roce; });
  if (unlike == ports.end()) return true;
  log::warn(
      "cannot fuse %s with %s: one is InfiniBand and the other Ethernet; choose one kind with NCCL_IB_HCA",
      first.name.c_str(), ports_[*unlike].name.c_str());
  return false;
}

int DeviceTable::fuse(std::span<const int> devices) {
  Entry fused{{}, portsOfAll(devices)};
  for (const int index : fused.ports) fused.name += (fused.name.empty() ? "" : "+") + entry(index).name;
  if (fused.ports.size() > kMaxRails) {
    throw Error(Status::InvalidUsage, formatted("cannot fuse more than %zu ports", kMaxRails));
  }
  const std::lock_guard lock(mutex_);
  const auto firstFused = entries_.begin() + static_cast<ptrdiff_t>(ports_.size());
  const auto known = std::ranges::find(firstFused, entries_.end(), fused.ports, &Entry::ports);
  if (known != entries_.end()) return static_cast<int>(known - entries_.begin());
  if (entries_.size() >= kMaxDevices) {
    throw Error(Status::InvalidUsage, formatted("cannot offer more than %zu devices", kMaxDevices));
  }
  // NCCL 2.24 to 2.26 fuse single ports too, and NCCL takes devices of one name for one device.
  if (fused.ports.size() == 1) fused.name += "+";
  if (fused.name.size() > kMaxNameSize) fused.name = formatted("fused%zu", entries_.size());
  log::detail("fused device %zu is %s", entries_.size(), fused.name.c_str());
  // NCCL 2.28 and later lose a new device whose ports have no PCI path, but will reuse a port's own place.
  const auto hasNoPath = [&](int index) { return ports_[index].pciPath.empty(); };
  if (fused.ports.size() > 1 && std::ranges::all_of(fused.ports, hasNoPath)) {
    fused.name = entries_[fused.ports[0]].name;
  }
  entries_.push_back(std::move(fused));
  return static_cast<int>(entries_.size() - 1);
}

}  // namespace nccl_ucx::net
