#pragma once

#include <atomic>
#include <functional>
#include <mutex>
#include <span>
#include <vector>

#include "base/fair_mutex.h"
#include "ucx/core/helper_pool.h"
#include "ucx/p2p/engine.h"

namespace nccl_ucx::ucx {

// Serves one communicator: joins the protocol to UCT, under one lock. Any thread may call.
class Worker : private Transport::PacketHandler {
 public:
  // What the workers of a process share. It must outlive them.
  struct Shared {
    const Settings& settings;
    Ports& ports;
    p2p::ProcessContext& process;
    oob::Dialer& dialer;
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
  // Returns the routing for a connect request.
  oob::Routing beginConnect(uint64_t peerWorker, const std::shared_ptr<oob::Channel>& channel);
  void onSessionRefused(const oob::SessionId& session);
  void onFrame(const oob::Frame& frame, const std::shared_ptr<oob::Channel>& channel);

  // For the progress thread.
  const Wakeup& wakeup() const { return wakeup_; }
  // Changes whenever NCCL polls.
  uint32_t activity() const { return activity_.load(std::memory_order_relaxed); }
  void tick();
  // Progresses once. True if nothing is left to do until one of the descriptors is readable.
  bool serveIdle(std::vector<pollfd>& watched);
  // For process exit.
  void haltHelpers(Clock::time_point deadline) { helpers_.halt(deadline); }

 private:
  friend class Comm;

  // UCT is progressed for a moment after the engine has gone.
  void onPacket(Bytes packet) noexcept override {
    if (engine_) engine_->onPacket(packet);
  }
  // Needs the lock. Returns whether anything happened.
  bool progress() {
    const bool hadEvents = uct_.progress() > 0;
    const bool hadMail = helpers_.deliver(*this);
    engine_->pump();
    return hadEvents || hadMail;
  }

  const Shared shared_;
  const uint64_t id_;
  const oob::PeerInfo self_;
  const Wakeup wakeup_;

  std::mutex runningMutex_;  // keeps the tasks in order
  std::mutex tasksMutex_;
  std::vector<std::function<void()>> tasks_;

  FairMutex mutex_;
  UctWorker uct_;
  HelperPool helpers_;
  std::optional<p2p::Engine> engine_;
  std::atomic<uint32_t> activity_ = 0;
  const Request* awaited_ = nullptr;  // only compared
};

}  // namespace nccl_ucx::ucx
