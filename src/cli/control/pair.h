#pragma once

#include "cli/control/agent.h"
#include "cli/control/participant.h"

namespace nccl_ucx::cli {

enum class Pattern { PingPong, Forward, Backward, BothWays };

struct Work {
  Pattern pattern{};
  uint64_t bytes = 0;
  int connections = 1;
  int depth = 8;
  // Streams that run forward beside a ping-pong, on connections of their own.
  int streams = 0;
  uint64_t streamBytes = 0;
};

// The candidate's own device, or the `preferred` one if the agent has one of that name, or else that of
// --device.
DeviceChoice deviceFor(const Agent& agent, const std::vector<Device>& devices, const Candidate& candidate,
                       const PluginOptions& options, const std::string& preferred);

// Two agents of one candidate, and the traffic between them.
class Pair {
 public:
  using DeviceNames = std::array<std::string, 2>;
  // What one side has sent, and lost, on the groups that have been closed.
  struct Loss {
    std::string node;
    std::string device;
    Counted counted;
  };
  using Losses = std::array<Loss, 2>;

  Pair(Node& first, Node& second, int candidate, const PluginOptions& options,
       const DeviceNames& preferred = {});

  const DeviceNames& deviceNames() const { return deviceNames_; }
  // As the first side sees it.
  const Participant& participant() const { return participant_; }

  // "on node1", or "between node1 and node2".
  std::string place() const;
  // "node1 (eth0, MTU 9000)", for side 0 or 1.
  std::string describeSide(size_t side) const;

  void setTimeout(std::chrono::seconds timeout) { first_.timeout = second_.timeout = timeout; }

  // Opens a group of connections, and returns the seconds that took. Only the newest group carries traffic.
  double open(int forward, int backward, uint64_t bufferBytes);
  void close();
  // The first side's timing, with the wrong bytes of both.
  Timing run(const Work& work, uint64_t count, uint64_t warmup, bool check);
  std::vector<Usage> usage();
  const Losses& losses() const { return losses_; }
  void finish();

 private:
  std::vector<Counted> count();

  Agent first_;
  Agent second_;
  std::vector<Agent*> both_{&first_, &second_};
  std::array<int, 2> devices_{};
  DeviceNames deviceNames_;
  std::array<int, 2> mtus_{};
  Participant participant_;
  uint64_t runs_ = 0;
  std::vector<Counted> opened_;  // when the newest group was
  Losses losses_;
};

// Throws if buffers of `bytes` in all would exhaust the node.
void requireMemory(const Node& node, uint64_t bytes, const std::string& cure);

}  // namespace nccl_ucx::cli
