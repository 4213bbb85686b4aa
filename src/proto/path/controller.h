#pragma once

#include <array>
#include <functional>
#include <optional>

#include "oob/peer_info.h"
#include "proto/peer/timers.h"

namespace nccl_ucx::proto {

// Chooses how one rail's large messages travel, by the message bytes that are delivered in each second of
// backlog. It tries one change at a time, and keeps it if it wins three samples in a row. It is a pure
// function of its samples.
class Controller {
 public:
  struct Choice {
    bool compresses = false;
    uint8_t sockets = 1;  // for each connection
    uint8_t helpers = 0;

    bool operator==(const Choice&) const = default;
  };

  // A choice lies between these two.
  struct Limits {
    Choice least;
    Choice most;
  };

  struct Sample {
    Duration time{};
    uint64_t bytes = 0;
    uint64_t wireBytes = 0;
    bool shrinks = false;  // some of the data would, whether or not it was compressed
    Duration roundTrip{};

    double rate() const { return static_cast<double>(bytes) / std::chrono::duration<double>(time).count(); }
  };

  // Whether the sockets and threads of a choice can be used at once.
  using IsReady = std::function<bool(const Choice&)>;

  Controller(const Choice& first, const Limits& limits) : limits_(limits), kept_(first), choice_(first) {}

  // For the next sample.
  const Choice& choice() const { return choice_; }
  const Choice& kept() const { return kept_; }
  // In bytes a second; 0 before the first sample.
  double rate() const;

  void onSample(const Sample& sample);
  // Starts a trial if one is due. The sample under way is then void.
  void explore(const IsReady& isReady);

 private:
  enum Change : uint8_t {
    Compression,
    MoreSockets,
    MoreHelpers,
    Everything,  // for when two limits coincide, so that no one change gains
    FewerSockets,
    FewerHelpers,
    kChanges
  };

  // What one change's trials have shown.
  struct Record {
    Duration waited{};             // in backlog, since the last
    std::optional<Duration> cost;  // of the last: the backlog that it added
    double rate = 0;               // of the kept choice then
  };

  Choice after(Change change) const;
  bool isDue(Change change) const;
  void judge(const Sample& sample);

  Limits limits_;
  Choice kept_;
  Choice choice_;
  std::array<double, 3> rates_{};  // of the kept choice, the newest last
  Sample last_;                    // of the kept choice
  std::array<Record, kChanges> records_{};
  Change trial_ = Compression;
  std::array<double, 3> wins_{};
};

}  // namespace nccl_ucx::proto
