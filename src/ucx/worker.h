#pragma once

#include <array>
#include <atomic>
#include <memory>
#include <mutex>
#include <optional>
#include <unordered_map>
#include <utility>

#include "base/clock.h"
#include "base/queue.h"
#include "link/link.h"
#include "ucx/context.h"
#include "ucx/flow.h"

namespace nccl_ucx::ucx {

class Loopback;

struct Scratch {
  mutable std::array<std::byte, 64> bytes{};
  std::shared_ptr<Region> region;
};

// A UCX worker, serving one communicator on one device, and its sessions with other workers.
// Its lock guards all of them, their flows and their channels.
class Worker : public std::enable_shared_from_this<Worker> {
 public:
  using Lock = std::unique_lock<std::mutex>;

  Worker(std::shared_ptr<Context> context, const Settings& settings);
  ~Worker();

  ucp_worker_h get() const { return handle_.get(); }
  Context& context() const { return *context_; }
  const Device& device() const { return context_->device(); }
  const Settings& settings() const { return settings_; }
  const link::Party& self() const { return self_; }

  // A polling thread would take the lock again before any other woke, so it queues behind them.
  std::lock_guard<std::mutex> lockToTransfer() {
    if (waiting_.load(std::memory_order_relaxed) > 0) return {*lock().release(), std::adopt_lock};
    return std::lock_guard(mutex_);
  }
  Lock lock();

  // A worker that has lost a session takes no new connections: endpoints pair by their order of creation,
  // which the two sides could no longer agree on.
  bool isRetired() const { return retired_.load(); }
  void retire() { retired_.store(true); }

  uint32_t nextChannel() { return ++lastChannel_; }

  // Where flushes put what they read. The first call pins it, and must not hold the lock.
  const Scratch& scratch();

  // The rest of this block needs the lock.
  Session& sessionWith(const link::Party& peer, const std::shared_ptr<link::Link>& link);
  Loopback& loopback();
  void adoptCudaContext();
  void schedule(Flow& flow) {
    if (!std::exchange(flow.scheduled, true)) scheduled_.push(flow);
  }
  void unschedule(Flow& flow);
  // Writes what the flows have waiting.
  void pump() {
    if (!scheduled_.empty()) pumpScheduled();
  }
  // Moves everything along once; returns whether anything happened.
  bool progress();
  // As `progress`, but looks a few more times for a caller that is waiting for this request and no other.
  void await(const Request& request);
  // As `progress`, from any thread.
  bool progressAside();
  // The data path calls this, so that the housekeeper keeps away.
  void markActive() { activity_.store(activity() + 1, std::memory_order_relaxed); }

  // These take the lock themselves.
  void onLeave(const link::Leave& frame);
  void onLoss(const link::Link& link, const std::string& reason);
  void tend(Clock::time_point now);
  void pingPeers(Clock::time_point now);

  // A close that has to wait has every peer pinged, so that all the frozen ones are found in the same time.
  void askForRollCall() { wantsRollCall_.store(true); }
  bool takeRollCallRequest() { return wantsRollCall_.exchange(false); }

  // For the housekeeper, while NCCL is not polling.
  enum class Rest { Taken, MoreToDo, Asleep };
  uint32_t activity() const { return activity_.load(std::memory_order_relaxed); }
  // Progresses unless the lock is taken. Once asleep, the descriptor is readable when there is more to do.
  Rest serveIdle();
  int descriptor() const { return descriptor_; }

 private:
  static ucs_status_t onMessage(void* worker, const void* header, size_t headerSize, void* data, size_t size,
                                const ucp_am_recv_param_t* params) noexcept;
  void pumpScheduled();

  const std::shared_ptr<Context> context_;
  const Settings settings_;
  link::Party self_;
  Queue<Flow> scheduled_;
  // Declared before the handle: destroying that may still call back into a session.
  std::unordered_map<uint64_t, std::unique_ptr<Session>> sessions_;
  std::mutex scratchMutex_;
  Scratch scratch_;
  std::unique_ptr<Loopback> loopback_;
  WorkerHandle handle_;
  int descriptor_ = -1;
  void* cudaContext_ = nullptr;
  const Request* awaited_ = nullptr;  // only compared

  std::mutex mutex_;
  std::mutex turnstile_;  // held by the next in line for mutex_
  std::atomic<int> waiting_ = 0;
  std::atomic<uint32_t> activity_ = 0;
  std::atomic<uint32_t> lastChannel_ = 0;
  std::atomic<bool> retired_ = false;
  std::atomic<bool> wantsRollCall_ = false;
};

}  // namespace nccl_ucx::ucx
