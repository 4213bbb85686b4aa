#pragma once

#include <functional>
#include <mutex>

#include "base/clock.h"
#include "base/file_descriptor.h"
#include "telemetry/snapshot.h"

namespace nccl_ucx::telemetry {

// Gathers the counts of a process's workers, and keeps a copy where `nccl-ucx top` finds it: in a memfd,
// which only this user and root can open through /proc, and which ends with the process. Any thread may call.
class Counters {
 public:
  Counters() = default;
  Counters(const Counters&) = delete;
  Counters& operator=(const Counters&) = delete;
  ~Counters();

  // Until this is called, nothing is published. The job goes on without a memfd if it cannot have one.
  // `onWrite` is given each snapshot too.
  void open(Origin origin, Clock::time_point now, std::function<void(Snapshot)> onWrite = {});

  // A link that the worker no longer lists has closed.
  void update(uint64_t worker, std::vector<LinkCounters> links);
  void remove(uint64_t worker);
  // Several threads may tell of one pause.
  void countPause(Clock::time_point from, Clock::time_point to);
  void setConnecting(std::optional<Clock::time_point> since);
  // Rewrites the memfd, unless nothing has changed or that was done a moment ago.
  void publish(Clock::time_point now);

  Snapshot snapshot() const;

 private:
  void write();

  std::mutex writeMutex_;  // taken first, so that `update` never waits for a write
  FileDescriptor file_;
  Clock::time_point lastWrite_;
  std::function<void(Snapshot)> onWrite_;

  mutable std::mutex mutex_;
  Snapshot own_;  // without links
  Clock::time_point pausedUntil_;
  std::map<uint64_t, std::vector<LinkCounters>> links_;  // by worker
  bool changed_ = false;
};

}  // namespace nccl_ucx::telemetry
