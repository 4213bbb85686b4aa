#pragma once

#include <optional>
#include <vector>

#include "cli/report/job.h"

namespace nccl_ucx::cli::report {

// The time of a smaller message is mostly latency, and says little about its link's speed.
constexpr uint32_t kSmallestTimedMessage = 16 << 10;

// Consecutive timed messages of one link. Bytes are those on the wire.
struct Sample {
  Interval span;  // on the receiver's clock
  uint32_t messages = 0;
  double bytes = 0;
  double time = 0;          // in which both ends had posted one of them, and it had not arrived
  double byteTime = 0;      // each one's bytes, times its own time under way
  double portBytes = 0;     // what the busier of the link's two ports moved in that time, for any link
  double messageBytes = 0;  // what `bytes` were before compression

  void add(const Sample& next);
  double speed() const;
  double sharing() const { return portBytes / bytes; }
};

struct LinkSpeed {
  std::vector<Sample> samples;  // empty: the link has no timed message
  Sample total;
  // Of the messages that waited behind another. A token bucket lets the others through at once.
  float queuedSpeed = 0;

  // What the link can keep up.
  std::optional<double> speed() const;
};

// One for each of the job's links, whose clocks must have been aligned.
std::vector<LinkSpeed> measureLinks(const Job& job);

}  // namespace nccl_ucx::cli::report
