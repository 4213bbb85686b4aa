// Usage: made-up-jobs PROCESSES PORTS PEERS NAME COMMAND...
// Runs the command beside processes that publish counters with known values, each as a job of its own. Their
// hosts, jobs and ports are named after NAME. They never end, so run it in a PID namespace.
#include <sys/mman.h>
#include <unistd.h>

#include <thread>

#include "base/clock.h"
#include "telemetry/snapshot.h"

namespace nccl_ucx::test {
namespace {

using namespace telemetry;

struct Shape {
  uint32_t ports;
  uint32_t peers;
  std::string name;
};

// The peers take the states in turn. Each link is busy a tenth of the time, at 1 GB/s.
LinkCounters linkTo(uint32_t peer, const Origin& origin, const Shape& shape) {
  LinkCounters link;
  link.time = std::chrono::floor<std::chrono::milliseconds>(Clock::now().time_since_epoch()).count() * 1000;
  link.peerProcess = origin.process << 32 | peer;
  link.peerPid = 2000 + peer;
  link.peerHost = shape.name + "-peer" + std::to_string(link.peerProcess);
  link.port = link.homePort = shape.name + std::to_string(peer % shape.ports);
  link.peerPort = link.homePeerPort = shape.name;
  link.totals.sentBytes = link.time * 100;
  link.totals.sendingTime = link.time / 10;
  link.totals.peerWaitTime = link.time / 20;
  link.totals.pendingTime = link.totals.sendingTime + link.totals.peerWaitTime;
  link.totals.ackSamples = link.time;
  link.recentAckTimes = {250};
  link.state = static_cast<LinkState>(peer % 7);
  link.openPaths = 3;
  link.connectingPaths = 2;
  link.brokenPaths = 1;
  link.oldest = {Awaited::Acknowledgement, 8, 1'500'000};
  return link;
}

Snapshot snapshotOf(uint32_t rank, const Shape& shape) {
  // All have one pid, as in containers.
  Snapshot snapshot{
      {shape.name, 1000, rank + 1, static_cast<int32_t>(rank), shape.name + std::to_string(rank)}, {}, {}};
  for (uint32_t port = 0; port < shape.ports; ++port) {
    snapshot.ports[shape.name + std::to_string(port)] = {.sentBytes = (uint64_t{1} << 60) + 1,
                                                         .sentMessages = 2,
                                                         .receivedBytes = 3,
                                                         .receivedMessages = 4,
                                                         .sendingTime = 5'000'001,
                                                         .receivingTime = 6'000'000,
                                                         .pendingTime = 8'000'000,
                                                         .peerWaitTime = 7'000'000,
                                                         .ackSamples = 9,
                                                         .ackTime = 10,
                                                         .failovers = 11,
                                                         .errors = 12};
  }
  // Two communicators have a link to each peer.
  for (uint32_t id = 0; id < 2 * shape.peers; ++id)
    snapshot.links.emplace_back(linkTo(id / 2, snapshot.origin, shape)).id = id;
  return snapshot;
}

void publish(int file, const Snapshot& snapshot) {
  const std::string bytes = encode(snapshot);
  if (pwrite(file, bytes.data(), bytes.size(), 0) != std::ssize(bytes)) std::abort();
}

void startProcess(uint32_t rank, const Shape& shape) {
  const int file = memfd_create(kCountersName, MFD_CLOEXEC);
  publish(file, snapshotOf(rank, shape));
  if (fork() != 0) return static_cast<void>(close(file));
  for (;; publish(file, snapshotOf(rank, shape))) std::this_thread::sleep_for(std::chrono::milliseconds(100));
}

}  // namespace
}  // namespace nccl_ucx::test

int main(int argc, char** argv) {
  if (argc < 6) return 2;
  const auto number = [&](int index) {
    return static_cast<uint32_t>(std::strtoul(argv[index], nullptr, 10));
  };
  for (uint32_t rank = 0; rank < number(1); ++rank)
    nccl_ucx::test::startProcess(rank, {number(2), number(3), argv[4]});
  execvp(argv[5], argv + 5);
  return 127;
}
