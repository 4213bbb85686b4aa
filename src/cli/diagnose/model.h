#pragma once

#include <algorithm>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "telemetry/kernel_counts.h"
#include "telemetry/snapshot.h"

// One job during one period, as live counters, traces or a bench describe it. A share is a part of that
// period, from 0 to 1. Bytes are those on the wire.
namespace nccl_ucx::cli::diagnose {

// A process in a container, as `top` sees it from outside. The `pid` is 0 for any other process.
struct OnNode {
  std::string host;
  uint32_t pid = 0;

  static void fields(auto& wire, auto& self) { wire(self.host, self.pid); }
};

// A process, and perhaps one of its ports.
struct Place {
  std::string host;
  int64_t pid = 0;
  uint64_t process = 0;
  int rank = -1;
  std::string port{};
  OnNode onNode{};
};

struct Cpu {
  double pausedShare = 0;     // in which a thread of the plugin was due, and did not run
  double queuedShare = 0;     // of the time in which its threads could have run: they waited for a core
  double throttledShare = 0;  // of its cgroup's periods: they ran into the quota
  uint32_t cores = 0;         // that it may use; 0 if unknown
};

inline Cpu cpuOf(const telemetry::CpuCounts& gained, uint64_t pausedTime, uint32_t cores, double seconds) {
  const auto share = [](uint64_t part, uint64_t whole) {
    return whole == 0 ? 0 : std::min(static_cast<double>(part) / static_cast<double>(whole), 1.0);
  };
  return {share(pausedTime, static_cast<uint64_t>(seconds * 1e6)),
          share(gained.queuedTime, gained.queuedTime + gained.runningTime),
          share(gained.throttledPeriods, gained.periods), cores};
}

// A wait of this length is no longer part of a job's normal course.
inline constexpr double kStuckSeconds = 5;

struct OldestRequest {
  uint32_t peer = 0;
  double seconds = 0;
  bool isSend = false;
};

struct Rank {
  Place place;
  uint32_t machine = 0;  // ranks with the same number share their ports, and perhaps NVLink
  bool isSeen = false;   // otherwise only its peers tell of it
  bool isStopped = false;
  bool hasMoved = false;  // it has sent or received something

  double waitingShare = 1;  // with a request pending
  // In which a peer waited for it while it had no request pending. Empty if that cannot be told.
  std::optional<double> awaitedShare{};

  // At the end of the period.
  std::optional<OldestRequest> oldest{};
  double connectingSeconds = 0;   // of its oldest connection that is not yet made
  double unconnectedSeconds = 0;  // since it started the plugin, if it has never begun a connection

  std::optional<Cpu> cpu{};
};

struct Port {
  // For each of the job's processes that use it. They all read the same NIC.
  void count(const telemetry::NicCounts& gained, uint64_t ownBytes, double seconds) {
    nic = gained;
    rate = static_cast<double>(gained.bytes) / seconds;
    ownRate += static_cast<double>(ownBytes) / seconds;
  }

  uint32_t machine = 0;
  std::string name;
  std::optional<telemetry::NicCounts> nic{};
  double rate = 0;     // bytes a second, both ways
  double ownRate = 0;  // the part that is this job's
};

struct End {
  uint32_t rank = 0;  // these are indices into the model
  uint32_t port = 0;  // 0: the rank as a whole

  auto operator<=>(const End&) const = default;
};

// One direction of a link.
struct Flow {
  End from;
  End to;
  bool isTcp = false;
  uint64_t messages = 0;  // that were timed
  double busyShare = 0;   // with data on its way
  double speed = 0;       // bytes a second during that time
  double messageBytes = 0;
  double transitSeconds = 0;  // of a typical message, queueing included; 0 if unknown
  double sharers = 1;    // what the busier of its ports carried meanwhile, as a multiple of its own bytes
  double shrinkage = 1;  // message bytes for each byte on the wire
  telemetry::TcpCounts tcp{};
  std::optional<uint32_t> label{};  // the caller's own number for it
};

// A link whose state the plugin itself has found to be bad.
struct Trouble {
  telemetry::LinkState state;
  End own;  // after a failover, the ports that were left
  End peer;
  std::string detail{};  // why the peer is lost, or the port that has taken over
};

class Model {
 public:
  // Adds it if it is new.
  End endOf(uint32_t rank, const std::string& port) {
    const auto [known, added] = numbers_.try_emplace({ranks[rank].machine, port}, ports.size());
    if (added) ports.push_back({ranks[rank].machine, port});
    return {rank, known->second};
  }

  Place placeOf(End end) const {
    Place place = ranks[end.rank].place;
    place.port = ports[end.port].name;
    return place;
  }

  int size = 0;  // how many ranks the launcher started; 0 if unknown
  std::vector<Rank> ranks;
  std::vector<Port> ports{1};
  std::vector<Flow> flows;
  std::vector<Trouble> troubles;

 private:
  std::map<std::pair<uint32_t, std::string>, uint32_t> numbers_;
};

// The lower median, so that of two the worse is compared with the other. 0 if there are none.
inline double typicalOf(std::vector<double> values) {
  if (values.empty()) return 0;
  const auto middle = values.begin() + (std::ssize(values) - 1) / 2;
  std::ranges::nth_element(values, middle);
  return *middle;
}

}  // namespace nccl_ucx::cli::diagnose
