#pragma once

#include <array>
#include <atomic>
#include <memory>

#include "ucx/core/helper.h"
#include "ucx/device/parallelism.h"

namespace nccl_ucx::ucx {

// The helper threads that a process starts unasked, which all its workers share. Any thread may call.
class SpareThreads {
 public:
  explicit SpareThreads(unsigned count) : threads_(count) {}

  size_t size() const { return threads_.size(); }
  // It runs for as long as somebody holds it.
  std::shared_ptr<HelperThread> get(size_t index);

 private:
  std::mutex mutex_;
  std::vector<std::weak_ptr<HelperThread>> threads_;
};

// Gives each of a communicator's endpoints to its own UCT worker or to a helper thread, which starts when it
// is first needed. The caller serialises access, but for `halt`.
class HelperPool {
 public:
  HelperPool(Ports& ports, const Settings& settings, SpareThreads& spare, UctWorker& own,
             proto::Landings& landings, const Wakeup& wakeup)
      : ports_(ports), settings_(settings), spare_(spare), own_(own), landings_(landings), wakeup_(wakeup) {}

  // What the user, or NCCL's defaults, ask for.
  oob::Width width(int port);
  uint8_t spareHelpers(int port) const;
  EndpointHandle openEndpoint(const oob::PathName& path, Endpoint::Observer& observer);

  // Returns whether a helper had anything to tell.
  bool deliver(PacketHandler& packets) {
    bool any = false;
    for (const auto& helper : started()) any |= helper->deliver(packets);
    return any;
  }
  // False if there is something to deliver first.
  bool arm() { return std::ranges::all_of(started(), &Helper::arm); }
  void halt(Clock::time_point deadline) {
    for (const auto& helper : started()) helper->halt(deadline);
  }

 private:
  std::span<const std::unique_ptr<Helper>> started() const { return {helpers_.data(), count_}; }

  Ports& ports_;
  const Settings& settings_;
  SpareThreads& spare_;
  UctWorker& own_;
  proto::Landings& landings_;
  const Wakeup& wakeup_;
  std::map<int, oob::Width> widths_;  // by port
  std::array<std::unique_ptr<Helper>, kMaxHelperThreads> helpers_;
  std::atomic<size_t> count_ = 0;
};

}  // namespace nccl_ucx::ucx
