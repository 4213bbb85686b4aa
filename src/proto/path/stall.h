#pragma once

#include <cstdint>
#include <optional>

#include "proto/peer/timers.h"

namespace nccl_ucx::proto {

class Path;

// The timers of one path.
class Stall {
 public:
  // At each tick. `runs` is whether the peer is known to run, and `blames` whether the time counts towards
  // the peer timeout.
  void update(const Path& path, Duration step, bool runs, bool blames);
  // A new endpoint is about to be tried, or the offer of one repeated.
  void onRetry() {
    untried = {};
    question.reset();
    retries = std::min(retries + 1, 16U);
  }

  Duration idle{};             // since the peer last owed an answer
  Duration quiet{};            // for which it has owed one, and no byte has moved
  Duration blamed{};           // the part of that which counts
  Duration untried{};          // the part since the path last changed its state, in which the peer has run
  Duration invested{};         // in which bytes have moved since a record was last acknowledged
  unsigned retries = 0;        // since then too
  bool smallOnesPass = false;  // a new endpoint's Hello has passed in this stall
  uint64_t lastPing = 0;       // the record
  std::optional<uint64_t> question;  // the ping whose answer a retry waits for

 private:
  uint64_t acknowledged_ = 0;
  uint64_t progress_ = 0;
  uint64_t stage_ = 0;
};

}  // namespace nccl_ucx::proto
