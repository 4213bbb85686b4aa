#pragma once

#include <memory>
#include <unordered_map>

#include "ucx/worker.h"

namespace nccl_ucx::ucx {

// What NCCL's sendComm and recvComm have in common: registered memory, and a close that waits until
// nothing can touch it. It keeps its worker alive.
class Comm : public Connection {
 public:
  Registration* registerMemory(const MemoryRange& range) final;
  void deregisterMemory(Registration* memory) final;
  Route route() const final { return route_; }
  void close() noexcept final;

 protected:
  using Lock = Worker::Lock;

  explicit Comm(std::shared_ptr<Worker> worker) : worker_(std::move(worker)) {}
  virtual ~Comm();

  // The worker's lock, for the data path. It tells the progress thread to keep away.
  std::lock_guard<FairMutex> lockToTransfer() {
    Worker& worker = *worker_;
    worker.isPolled_.store(true, std::memory_order_relaxed);
    return std::lock_guard(worker.mutex_);
  }
  Lock lock() { return Lock(worker_->mutex_); }

  // The rest needs the lock.
  bool isExiting() const { return worker_->isExiting(); }
  // What a transfer then returns.
  [[gnu::cold, gnu::noinline]] static Status whileExiting();
  proto::Engine& engine() { return *worker_->engine_; }
  UctWorker& uct() { return worker_->uct_; }
  bool progress() { return worker_->progress(); }
  // For a transfer that has been refused.
  [[gnu::noinline]] void makeRoom() { progress(); }
  // Progresses a few times, or until the condition holds. Returns whether it does.
  template <class Condition>
  bool await(const Request& request, Condition holds);
  void progressUntil(Lock& lock, const std::function<bool()>& holds) { worker_->progressUntil(lock, holds); }

  void adopt(proto::Session& session, std::unique_ptr<proto::ConnectionEnd> end, const oob::Accept& accept);
  proto::Session& session() const { return *session_; }
  // For each of the connection's links.
  const std::vector<int>& ports() const { return ports_; }

  virtual void prepareGpuDirect() {}
  // Ends whatever this comm has under way beside its connection.
  virtual void finishFlushes(Lock& /*lock*/) {}

 private:
  struct Memory : proto::Memory {
    std::vector<std::shared_ptr<const proto::Keys>> pins;
  };

  void finish(Lock& lock);

  const std::shared_ptr<Worker> worker_;
  proto::Session* session_ = nullptr;
  std::unique_ptr<proto::ConnectionEnd> end_;
  std::vector<int> ports_;
  Route route_;
  std::unordered_map<Registration*, std::unique_ptr<Memory>> memories_;
};

// UCX reads a socket once for each call, and NCCL yields the processor between two idle tests, which takes
// longer than a look. So a caller that waits for this request and no other gets a few.
template <class Condition>
bool Comm::await(const Request& request, Condition holds) {
  constexpr int kMostLooks = 16;
  constexpr int kIdleLooks = 8;
  engine().pump();
  if (holds()) return true;
  int idleLooks = std::exchange(worker_->awaited_, &request) == &request ? kIdleLooks : 1;
  for (int look = 0; look < kMostLooks && idleLooks > 0; ++look) {
    idleLooks = progress() ? 1 : idleLooks - 1;
    if (holds()) return true;
  }
  return false;
}

}  // namespace nccl_ucx::ucx
