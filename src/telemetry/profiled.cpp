#include "telemetry/profiled.h"

#include <algorithm>
#include <atomic>
#include <mutex>

#include "base/slot_pool.h"
#include "nccl/profiler.h"

namespace nccl_ucx::telemetry {
namespace {

namespace profiler = nccl_abi::profiler;

// The callback runs only inside NCCL's own isend, irecv and test, and under no lock.
class Profiled final : public Connection {
 public:
  Profiled(ConnectionHandle inner, ncclProfilerCallback_t callback, bool rdma)
      : inner_(std::move(inner)), callback_(callback), rdma_(rdma), port_(inner_->route().port) {}

  Registration* registerMemory(const MemoryRange& range) override { return inner_->registerMemory(range); }
  void deregisterMemory(Registration* memory) override { inner_->deregisterMemory(memory); }
  Status flush(std::span<const Target> targets, Request*& request) override {
    return inner_->flush(targets, request);
  }
  Route route() const override { return inner_->route(); }

  Status send(const Message& message, Request*& request) override {
    const Status status = inner_->send(message, request);
    const Target described{nullptr, message.size, message.tag, nullptr, Polling::No, message.profilerHandle};
    if (request) request = start(*request, {&described, 1}, false);
    return status;
  }

  Status receive(std::span<const Target> targets, Request*& request) override {
    const Status status = inner_->receive(targets, request);
    if (request) request = start(*request, targets, true);
    return status;
  }

  Status test(Request& request, bool& done, int* sizes) override {
    std::unique_lock lock(mutex_);
    auto& transfer = static_cast<Transfer&>(request);
    std::array<int, kMaxGroupSize> actual{};
    const Status status = transfer.inner->owner->test(*transfer.inner, done, actual.data());
    if (!done && status == Status::Ok) return status;
    Transfer ended = transfer;
    transfer.events = {};  // NCCL 2.26 and 2.27 go on testing a request that has failed
    if (done) transfers_.release(transfer);
    lock.unlock();

    for (size_t i = 0; i < ended.count; ++i) {
      if (!ended.events[i]) continue;
      // Only now is it known how much of a receive buffer was filled.
      const int action = done && ended.isReceive ? profiler::kUpdateAndStop : profiler::kStop;
      report(ended, i, action, nullptr, actual[i]);
    }
    if (done && sizes) std::copy_n(actual.begin(), ended.count, sizes);
    return status;
  }

  // Pending events stay open, as NCCL's own do after an abort. A connection may outlive the communicator that
  // started them, and the profiler has then freed them.
  void close() noexcept override { delete this; }

 private:
  struct Transfer : Request {
    Request* inner;
    uint64_t number;
    size_t count;
    bool isReceive;
    std::array<void*, kMaxGroupSize> events{};
  };

  // Only for a request that has been accepted, and once for each buffer: NCCL's example profiler has room for
  // 8 events in a step, and does not check. Returns the inner request if the profiler wants no event.
  Request* start(Request& inner, std::span<const Target> buffers, bool isReceive) {
    Transfer transfer{{this}, &inner, posted_++, buffers.size(), isReceive};
    for (size_t i = 0; i < buffers.size(); ++i) {
      void* handle = buffers[i].profilerHandle;  // null for the bootstrap ring
      if (handle) report(transfer, i, profiler::kStart, handle, buffers[i].capacity);
    }
    if (transfer.events == decltype(transfer.events){}) return &inner;
    // The pool is as large as the inner connection's, so it has room for whatever that one takes.
    const std::lock_guard lock(mutex_);
    return transfers_.acquire(transfer);
  }

  // A profiler's failure is not the transfer's, so the result is ignored.
  void report(Transfer& transfer, size_t buffer, int action, void* handle, size_t length) const {
    constexpr int kHiddenByUcx = -1;
    if (rdma_) {
      profiler::IbEvent data{.device = port_,
                             .workRequest = transfer.number,
                             .opcode = transfer.isReceive ? profiler::kIbReceive : profiler::kIbWrite,
                             .queuePair = kHiddenByUcx,
                             .length = length};
      callback_(&transfer.events[buffer], action, handle, profiler::kIbId, &data);
    } else {
      profiler::SocketEvent data{
          .descriptor = kHiddenByUcx,
          .operation = transfer.isReceive ? profiler::kSocketReceive : profiler::kSocketSend,
          .length = length};
      callback_(&transfer.events[buffer], action, handle, profiler::kSocketId, &data);
    }
  }

  const ConnectionHandle inner_;
  const ncclProfilerCallback_t callback_;
  const bool rdma_;
  const int port_;
  std::atomic<uint64_t> posted_ = 0;
  std::mutex mutex_;
  SlotPool<Transfer, kMaxSends> transfers_;
};

}  // namespace

ConnectionHandle profiled(ConnectionHandle connection, ncclProfilerCallback_t callback, bool rdma) {
  return ConnectionHandle(new Profiled(std::move(connection), callback, rdma));
}

}  // namespace nccl_ucx::telemetry
