#include "telemetry/sampler.h"

#include <utility>

#include "base/text.h"
#include "telemetry/file.h"

namespace nccl_ucx::telemetry {
namespace {

std::string peerOf(const LinkCounters& link) {
  return formatted(R"("peer":"%016lx","peerName":%s)", link.peerProcess,
                   jsonText(link.peerHost + ":" + std::to_string(link.peerPid)).c_str());
}

}  // namespace

std::string Sampler::describe(const Snapshot& snapshot, uint64_t now, const std::string& timestamp) {
  std::string lines;
  const auto add = [&](const char* name, const std::string& arguments) {
    lines += formatted(
        R"(,%s{"ph":"i","s":"t","cat":"counters","name":"%s","pid":%u,"tid":0,"ts":%s,"args":{%s}})", "\n",
        name, snapshot.origin.pid, timestamp.c_str(), arguments.c_str());
  };
  const auto told = std::exchange(told_, {});
  const LinkCounters* oldest = nullptr;
  for (const LinkCounters& link : snapshot.links) {
    if (link.oldest.awaited != Awaited::Nothing && (!oldest || link.oldest.age > oldest->oldest.age))
      oldest = &link;
    const auto& present = told_[link.id] = {link.totals.tcp.packets, link.state};
    if (told.contains(link.id) && told.at(link.id) == present) continue;
    add("link",
        formatted(
            R"("link":"%lx","device":%s,%s,"peerDevice":%s,"state":"%s","packets":%lu,"retransmitted":%lu)",
            link.id, jsonText(link.port).c_str(), peerOf(link).c_str(), jsonText(link.peerPort).c_str(),
            nameOf(link.state), link.totals.tcp.packets, link.totals.tcp.retransmitted));
  }
  for (const auto& [port, totals] : snapshot.ports) {
    const NicCounts nic = readNic("/sys", port);
    add("port",
        formatted(
            R"("device":%s,"bytes":%lu,"packets":%lu,"resent":%lu,"damaged":%lu,"congestion":%lu,"ownBytes":%lu)",
            jsonText(port).c_str(), nic.bytes, nic.packets, nic.resent, nic.damaged, nic.congestion,
            totals.sentWireBytes + totals.receivedWireBytes));
  }
  const CpuCounts cpu = readCpu(0);
  std::string process = formatted(
      R"("paused":%lu,"running":%lu,"queued":%lu,"periods":%lu,"throttled":%lu,"cores":%u,"connecting":%lu,"unconnected":%lu)",
      snapshot.pausedTime, cpu.runningTime, cpu.queuedTime, cpu.periods, cpu.throttledPeriods, countCores(0),
      snapshot.connectingTime(now), snapshot.unconnectedTime(now));
  if (oldest) {
    process += formatted(R"(,"oldest":%lu,"direction":"%s",%s)", oldest->oldest.age,
                         isSend(oldest->oldest.awaited) ? "send" : "receive", peerOf(*oldest).c_str());
  }
  add("process", process);
  return lines;
}

}  // namespace nccl_ucx::telemetry
