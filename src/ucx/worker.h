#pragma once

#include <atomic>
#include <functional>
#include <mutex>
#include <vector>

#include "base/fair_mutex.h"
#include "proto/session/closing.h"
#include "ucx/core/helper_pool.h"

namespace nccl_ucx::ucx {

// Serves one communicator: joins the protocols to UCT, under one lock. Any thread may call.
class Worker final : private proto::Transport, private PacketHandler {
 public:
  // What the workers of a process share. It must outlive them.
  struct Shared {
    const Settings& settings;
    Ports& ports;
    SpareThreads& spareThreads;
    proto::ProcessContext& process;
  };

  // A negative traffic class is none.
  Worker(const Shared& shared, int trafficClass);
  ~Worker();

  uint64_t id() const { return id_; }
  const oob::PeerInfo& self() const { return self_; }

  // Leaves a task for `runTasks`. It never waits, so a worker that is stuck holds up no other.
  void post(std::function<void()> task);
  // Runs them in order, without the worker's lock.
  void runTasks();

  // Opens the port if need be.
  oob::PortInfo portInfo(int port);
  void withEngine(const std::function<void(proto::Engine&)>& use);

  // For the progress thread.
  const Wakeup& wakeup() const { return wakeup_; }
  // Whether NCCL has since the last call.
  bool wasPolled() { return isPolled_.exchange(false, std::memory_order_relaxed); }
  void tick();
  telemetry::Counters& counters() const { return shared_.process.counters; }
  // Progresses once, and says when to do so again.
  enum class Due : uint8_t { Now, Soon, OnEvent };
  Due serveIdle(std::vector<pollfd>& watched);

  // For a worker with no connection left. The first waits briefly for what its peers still lack.
  void deliverLast();
  bool owesDelivery();

  // For process exit. Transfers do nothing from the first call on, which takes no lock.
  void beginExit();
  bool isExiting() const { return exiting_.load(std::memory_order_relaxed); }
  bool isReadyForExit();
  void haltHelpers(Clock::time_point deadline) { helpers_.halt(deadline); }

 private:
  friend class Comm;
  using Lock = std::unique_lock<FairMutex>;

  EndpointHandle openEndpoint(const oob::PathName& path, Endpoint::Observer& observer) override {
    return helpers_.openEndpoint(path, observer);
  }
  std::shared_ptr<const proto::Keys> pin(int port, const MemoryRange& range) override;
  uint8_t spareHelpers(int port) const override { return helpers_.spareHelpers(port); }
  bool hasCarrier(int port) const override;
  // UCT is progressed for a moment after the engine has gone.
  void onPacket(Bytes packet) noexcept override {
    if (engine_) engine_->onPacket(packet);
  }

  // Needs the lock. Returns whether anything happened.
  bool progress() {
    const bool hadEvents = uct_.progress() > 0;
    const bool hadMail = helpers_.deliver(*this);
    if (engine_->needsPolling()) engine_->pollNext();
    engine_->pump();
    if (!hadEvents && !hadMail) engine_->onIdle();
    return hadEvents || hadMail;
  }
  // Progresses until the condition holds, and lets other threads have the lock meanwhile.
  void progressUntil(Lock& lock, const std::function<bool()>& holds);

  const Shared shared_;
  const uint64_t id_;
  const oob::PeerInfo self_;
  const Wakeup wakeup_;

  std::mutex runningMutex_;  // keeps the tasks in order
  std::mutex tasksMutex_;
  std::vector<std::function<void()>> tasks_;

  FairMutex mutex_;
  proto::Landings landings_;
  UctWorker uct_;
  HelperPool helpers_;
  std::optional<proto::Engine> engine_;
  std::optional<proto::Lingering> exit_;
  std::atomic<bool> exiting_ = false;
  std::atomic<bool> isPolled_ = false;
  const Request* awaited_ = nullptr;  // only compared
};

}  // namespace nccl_ucx::ucx
