// Usage: made-up-jobs PROCESSES PORTS PEERS NAME COMMAND...
//        made-up-jobs sick COMMAND...
// Runs the command beside processes that publish counters with known values, each as a job of its own. Their
// hosts, jobs and ports are named after NAME. With `sick` there are rings of four instead, each named after
// what is wrong with its rank 2. They never end, so run it in a PID namespace.
#include <sys/mman.h>
#include <unistd.h>

#include <functional>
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
  link.totals.sentWireBytes = link.time * 50;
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
  snapshot.pausedTime = 17'000'000;
  for (uint32_t port = 0; port < shape.ports; ++port) {
    snapshot.ports[shape.name + std::to_string(port)] = {.sentBytes = (uint64_t{1} << 60) + 1,
                                                         .sentMessages = 2,
                                                         .receivedBytes = 3,
                                                         .receivedMessages = 4,
                                                         .sentWireBytes = 13,
                                                         .receivedWireBytes = 14,
                                                         .sendingTime = 5'000'001,
                                                         .receivingTime = 6'000'000,
                                                         .pendingTime = 8'000'000,
                                                         .peerWaitTime = 7'000'000,
                                                         .ackSamples = 9,
                                                         .ackTime = 10,
                                                         .failovers = 11,
                                                         .errors = 12,
                                                         .tcp = {15, 16}};
  }
  // Two communicators have a link to each peer.
  for (uint32_t id = 0; id < 2 * shape.peers; ++id)
    snapshot.links.emplace_back(linkTo(id / 2, snapshot.origin, shape)).id = id;
  return snapshot;
}

// Rank 2 is at fault, or its link to rank 3. Messages shrink to half, but not on the link that is
// "compressed", which is therefore busy for twice as long.
Snapshot ringMember(const std::string& fault, uint64_t job, uint32_t rank) {
  const uint64_t now = microsecondsOf(Clock::now().time_since_epoch());
  const auto hostOf = [](uint32_t number) { return "node" + std::to_string(number); };
  const auto portOf = [&](uint32_t number) {
    return fault != "rdma" ? "eth0" : number == 2 ? "mlx5_0:1" : "mlx5_1:1";
  };
  Snapshot snapshot{{hostOf(rank), 100 + rank, 4 * job + rank, static_cast<int32_t>(rank), fault, 4}, {}, {}};
  const auto has = [&](const char* name, uint32_t where = 2) { return fault == name && rank == where; };
  if (fault == "absent") {
    snapshot.connectingSince = rank == 2 ? 0 : 1;
    return snapshot;
  }
  snapshot.pausedTime = has("starved") ? now * 8 / 10 : 0;
  for (const uint32_t peer : {(rank + 1) % 4, (rank + 3) % 4}) {
    LinkCounters link{.id = peer,
                      .time = now,
                      .peerProcess = 4 * job + peer,
                      .peerPid = 100 + peer,
                      .peerHost = hostOf(peer),
                      .port = portOf(rank),
                      .peerPort = portOf(peer),
                      .homePort = portOf(rank),
                      .homePeerPort = portOf(peer),
                      .isTcp = fault != "rdma",
                      .totals = {},
                      .recentAckTimes = {},
                      .failure = {},
                      .oldest = {}};
    Totals& totals = link.totals;
    if (snapshot.links.empty()) {
      totals.sentBytes = now * 100;
      totals.sentWireBytes = has("compressed") ? now * 100 : now * 50;
      totals.sentStripes = now / 1000;
      totals.pendingTime = totals.sendingTime = now * (has("slow") ? 18 : has("compressed") ? 6 : 3) / 20;
      totals.tcp = {now / 10, has("lossy") ? now / 200 : 0};
      totals.failovers = has("lossy") ? now / 500'000 : 0;
    } else {
      totals.receivedBytes = totals.receivedMessages = now;
      totals.pendingTime = fault == "late" && rank != 2 ? now * 9 / 10 : now / 5;
      totals.peerWaitTime = totals.pendingTime - now / 10;
    }
    snapshot.ports[link.port] += totals;
    snapshot.links.push_back(link);
  }
  return snapshot;
}

void publish(int file, const Snapshot& snapshot) {
  const std::string bytes = encode(snapshot);
  if (pwrite(file, bytes.data(), bytes.size(), 0) != std::ssize(bytes)) std::abort();
}

void startProcess(const std::function<Snapshot()>& count) {
  const int file = memfd_create(kCountersName, MFD_CLOEXEC);
  publish(file, count());
  if (fork() != 0) return static_cast<void>(close(file));
  for (;; publish(file, count())) std::this_thread::sleep_for(std::chrono::milliseconds(100));
}

}  // namespace
}  // namespace nccl_ucx::test

int main(int argc, char** argv) {
  using namespace nccl_ucx::test;
  const bool sick = argc > 2 && argv[1] == std::string_view("sick");
  if (!sick && argc < 6) return 2;
  if (sick) {
    for (uint64_t job = 100;
         const char* fault : {"absent", "compressed", "late", "lossy", "rdma", "slow", "starved"}) {
      for (uint32_t rank = 0; rank < 4; ++rank) startProcess([&] { return ringMember(fault, job, rank); });
      ++job;
    }
  } else {
    const auto number = [&](int index) {
      return static_cast<uint32_t>(std::strtoul(argv[index], nullptr, 10));
    };
    for (uint32_t rank = 0; rank < number(1); ++rank)
      startProcess([&] { return snapshotOf(rank, {number(2), number(3), argv[4]}); });
  }
  char** command = argv + (sick ? 2 : 5);
  execvp(command[0], command);
  return 127;
}
