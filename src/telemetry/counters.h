#pragma once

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
  void open(Origin origin);

  // A link that the worker no longer lists has closed.
  void update(uint64_t worker, std::vector<LinkCounters> links);
  void remove(uint64_t worker);
  // Rewrites the memfd, unless nothing has changed or that was done a moment ago.
  void publish(Clock::time_point now);

  Snapshot snapshot() const;

 private:
  void write();

  std::mutex writeMutex_;  // taken first, so that `update` never waits for a write
  FileDescriptor file_;
  Clock::time_point lastWrite_;

  mutable std::mutex mutex_;
  Origin origin_;
  std::map<std::string, Totals> ports_;
  std::map<uint64_t, std::vector<LinkCounters>> links_;  // by worker
  bool changed_ = false;
};

}  // namespace nccl_ucx::telemetry
