#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "cli/diagnose/model.h"
#include "cli/host/trace_reader.h"
#include "cli/report/intervals.h"

// One job, as its traces describe it. Times are in microseconds, so a speed is in bytes per microsecond,
// which is MB/s.
namespace nccl_ucx::cli::report {

struct Process {
  std::string file;  // empty: its trace is missing, and only its peers tell of it
  std::string host;
  int64_t pid = 0;
  std::optional<int> rank;
  int size = 0;  // of its launch
  std::string job;
  // Processes with the same number share a clock, their ports, and perhaps NVLink.
  uint32_t machine = 0;

  // These times are on its machine's clock.
  std::vector<Interval> posted;  // when it had a request pending; united
  std::vector<TracedFault> faults;
  TraceSamples samples;
  std::vector<uint32_t> sampledPeers;  // the processes that `samples.peers` are
  std::optional<double> lostEventsAt;
  std::optional<double> cutShortAt;  // from here on, its sends or its receives are missing

  uint64_t sentBytes = 0;
  uint64_t receivedBytes = 0;
  bool sends = false;
  bool receives = false;

  bool isTraced() const { return !file.empty(); }
  diagnose::Place place() const { return {host, pid, 0, rank.value_or(-1)}; }
  Interval span() const {
    return posted.empty() ? Interval{} : Interval{posted.front().begin, posted.back().end};
  }
  // The same, but for one that has moved nothing, the time in which it was sampled.
  std::optional<Interval> presence() const {
    if (!posted.empty()) return span();
    if (samples.process.empty()) return std::nullopt;
    return Interval{samples.process.front().time, samples.process.back().time};
  }
};

// A message that both ends recorded.
struct Message {
  double sendPosted = 0;  // on the sender's clock
  double sendDone = 0;
  double receivePosted = 0;  // on the receiver's clock
  double arrived = 0;
  double departed = 0;  // `sendPosted` on the receiver's clock, as `alignClocks` estimates it
  uint32_t size = 0;
  uint32_t wireSize = 0;
  bool opening = false;  // its receive was posted before its connection had delivered anything
};

struct LinkEnd {
  uint32_t process = 0;
  uint32_t device = 0;  // in Job::devices

  auto operator<=>(const LinkEnd&) const = default;
};

// All connections from one process and device to another.
struct Link {
  LinkEnd from;
  LinkEnd to;
  uint64_t bytes = 0;  // these three also count what only one end recorded
  uint64_t wireBytes = 0;
  uint64_t messageCount = 0;
  std::vector<Message> messages;  // in order of arrival
};

// The completion of a message, at its receiver if that recorded it.
struct Delivery {
  double time = 0;
  uint32_t process = 0;  // whose clock that is
  uint32_t size = 0;
};

struct Job {
  std::vector<Process> processes;    // by rank, or else by host and process id
  std::vector<std::string> devices;  // the first is empty, for an end that has no trace
  std::vector<Link> links;
  std::vector<Delivery> deliveries;
  uint32_t machines = 0;

  std::string id() const { return processes.empty() ? "" : processes[0].job; }
  uint32_t machineOf(LinkEnd end) const { return processes[end.process].machine; }
  // The same number for the processes that share a port.
  uint64_t portOf(LinkEnd end) const { return uint64_t{machineOf(end)} << 32 | end.device; }
};

}  // namespace nccl_ucx::cli::report
