#include "cli/control/usage_meter.h"

#include <malloc.h>
#include <netinet/in.h>
#include <sys/socket.h>

#include <algorithm>
#include <bitset>
#include <filesystem>
#include <fstream>

namespace nccl_ucx::cli {
namespace {

// 0 unless it is a TCP socket that has one.
uint16_t localTcpPort(int descriptor) {
  int protocol = 0;
  socklen_t length = sizeof protocol;
  if (getsockopt(descriptor, SOL_SOCKET, SO_PROTOCOL, &protocol, &length) != 0 || protocol != IPPROTO_TCP)
    return 0;
  sockaddr_in6 address{};  // IPv4 has its port in the same place
  length = sizeof address;
  if (getsockname(descriptor, reinterpret_cast<sockaddr*>(&address), &length) != 0) return 0;
  return address.sin6_family == AF_INET || address.sin6_family == AF_INET6 ? address.sin6_port : 0;
}

void countDescriptors(Usage& usage) {
  std::bitset<UINT16_MAX + 1> ports;
  for (const auto& entry : std::filesystem::directory_iterator("/proc/self/fd")) {
    ++usage.descriptors;
    ports.set(localTcpPort(std::stoi(entry.path().filename())));
  }
  usage.tcpPorts = static_cast<int64_t>(ports.reset(0).count());
}

void readMemory(Usage& usage) {
  int64_t peak = 0;
  int64_t files = 0;
  std::ifstream status("/proc/self/status");
  for (std::string word; status >> word;) {
    if (word == "VmRSS:") status >> usage.residentBytes;
    if (word == "VmHWM:") status >> peak;
    if (word == "RssFile:") status >> files;
  }
  usage.residentBytes *= 1024;
  usage.dataBytes = usage.residentBytes - files * 1024;
  usage.peakDataBytes = std::max(usage.dataBytes, (peak - files) * 1024);
}

}  // namespace

Usage UsageMeter::measure(bool baseline) {
  const std::clock_t start = std::clock();
  Usage usage{.cpuSeconds = static_cast<double>(start - ownTicks_) / CLOCKS_PER_SEC};
  if (baseline) {
    malloc_trim(0);
    std::ofstream("/proc/self/clear_refs") << 5;  // resets VmHWM
  }
  countDescriptors(usage);
  readMemory(usage);
  ownTicks_ += std::clock() - start;
  return usage;
}

}  // namespace nccl_ucx::cli
