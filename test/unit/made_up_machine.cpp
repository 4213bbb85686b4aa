#include "unit/made_up_machine.h"

#include <arpa/inet.h>

#include <algorithm>
#include <cstdlib>
#include <filesystem>
#include <fstream>

#include "base/status.h"
#include "base/text.h"

namespace nccl_ucx::test {

namespace fs = std::filesystem;

oob::Address ipAddress(const std::string& text) {
  oob::Address address;
  address.family = text.find(':') == std::string::npos ? AF_INET : AF_INET6;
  if (inet_pton(address.family, text.c_str(), address.ip.data()) != 1) throw std::invalid_argument(text);
  return address;
}

oob::Interface interfaceAt(const std::string& name, const std::string& ip, unsigned prefixLength) {
  oob::Interface interface {
    name, ipAddress(ip), {}
  };
  for (unsigned bit = 0; bit < prefixLength; ++bit) interface.netmask.ip[bit / 8] |= 0x80 >> (bit % 8);
  return interface;
}

MadeUpMachine::MadeUpMachine() {
  add(interfaceAt("lo", "127.0.0.1", 8));
}

void MadeUpMachine::add(const Adapter& adapter) {
  const std::string folder = "class/infiniband/" + adapter.name;
  write(folder + "/sys_image_guid", adapter.guid);
  attach(folder, adapter.pci);
  if (!adapter.dataDirect.empty()) link("bus/pci/devices/" + adapter.dataDirect, adapter.dataDirect);
  for (size_t i = 0; i < adapter.portsUp.size(); ++i) {
    const std::string port = formatted("%s/ports/%zu", folder.c_str(), i + 1);
    write(port + "/state", adapter.portsUp[i] ? "4: ACTIVE" : "1: DOWN");
    write(port + "/rate", adapter.rate);
    write(port + "/link_layer", adapter.linkLayer);
  }
  adapters_.push_back(adapter);
}

void MadeUpMachine::add(const oob::Interface& interface, const std::string& device,
                        const std::string& speed) {
  write("class/net/" + interface.name + "/speed", speed);
  attach("class/net/" + interface.name, device);
  interfaces_.push_back(interface);
}

void MadeUpMachine::write(const std::string& file, const std::string& line) const {
  const fs::path path = root_.path() + "/" + file;
  fs::create_directories(path.parent_path());
  std::ofstream(path) << line << '\n';
}

std::string MadeUpMachine::pciPath(const std::string& device) const {
  return root_.path() + "/devices/pci0000:00/0000:00:01.0/" + device;
}

void MadeUpMachine::attach(const std::string& folder, const std::string& device) const {
  if (!device.empty()) link(folder + "/device", device);
}

void MadeUpMachine::link(const std::string& link, const std::string& device) const {
  const fs::path path = root_.path() + "/" + link;
  fs::create_directories(pciPath(device));
  fs::create_directories(path.parent_path());
  fs::create_directory_symlink(pciPath(device), path);
}

std::vector<ucx::Device> MadeUpMachine::choose(const Environment& environment) const {
  return ucx::chooseDevices({*this, ucx::Sysfs(root_.path()), interfaces_}, parseSettings(environment),
                            environment);
}

std::string MadeUpMachine::chosenNames(const Environment& environment) const {
  std::vector<std::string> names;
  for (const ucx::Device& device : choose(environment)) names.push_back(device.name);
  return joined(names);
}

std::vector<ucx::Resource> MadeUpMachine::rdmaPorts(const std::string& name) const {
  opened.push_back(name);
  std::vector<ucx::Resource> resources;
  for (const Adapter& adapter : adapters_) {
    if (adapter.name != name || adapter.transports.empty() || !adapter.opens) continue;
    for (size_t i = 0; i < adapter.portsUp.size(); ++i) {
      if (!adapter.portsUp[i]) continue;
      resources.push_back(
          {formatted("%s:%zu", name.c_str(), i + 1), adapter.transports, peerMemory, nicTakesDmaBuf});
    }
  }
  return resources;
}

std::string MadeUpMachine::dataDirectFunction(const std::string& adapter) const {
  return std::ranges::find(adapters_, adapter, &Adapter::name)->dataDirect;
}

std::vector<std::string> MadeUpMachine::verbsAdapters() const {
  std::vector<std::string> names;
  names.reserve(adapters_.size());
  for (const Adapter& adapter : adapters_) names.push_back(adapter.name);
  return names;
}

bool MadeUpMachine::verbsCanOpen(const std::string& adapter) const {
  return std::ranges::find(adapters_, adapter, &Adapter::name)->opens;
}

bool MadeUpMachine::hasGpu() const {
  opened.emplace_back("cuda");
  return hasCuda;
}

bool MadeUpMachine::exportsDmaBuf() const {
  opened.emplace_back("cuda");
  return gpuGivesDmaBuf;
}

}  // namespace nccl_ucx::test
