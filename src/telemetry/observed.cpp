#include "telemetry/observed.h"

#include <algorithm>

#include "base/slot_pool.h"
#include "nccl/profiler.h"

namespace nccl_ucx::telemetry {
namespace {

namespace profiler = nccl_abi::profiler;

// The profiler is called only inside NCCL's own isend, irecv and test, and under no lock.
class Observed final : public Connection {
 public:
  Observed(ConnectionHandle inner, Direction direction, Observers observers)
      : inner_(std::move(inner)),
        direction_(direction),
        observers_(std::move(observers)),
        port_(inner_->route().port),
        number_(observers_.recorder ? observers_.recorder->openConnection(inner_->route(), direction) : 0) {}

  Registration* registerMemory(const MemoryRange& range) override { return inner_->registerMemory(range); }
  void deregisterMemory(Registration* memory) override { inner_->deregisterMemory(memory); }
  // A flush is no transfer, so its request goes to NCCL unwrapped.
  Status flush(std::span<const Target> targets, Request*& request) override {
    return inner_->flush(targets, request);
  }
  Route route() const override { return inner_->route(); }

  Status send(const Message& message, Request*& request) override {
    const Target described{nullptr, message.size, message.tag, nullptr, Polling::No, message.profilerHandle};
    return post({&described, 1}, request, [&] { return inner_->send(message, request); });
  }

  Status receive(std::span<const Target> targets, Request*& request) override {
    return post(targets, request, [&] { return inner_->receive(targets, request); });
  }

  Status test(Request& request, bool& done, int* sizes, int* /*wireSizes*/) override {
    std::unique_lock lock(mutex_);
    auto& transfer = static_cast<Transfer&>(request);
    std::array<int, kMaxGroupSize> actual{};
    std::array<int, kMaxGroupSize> onWire{};
    const Status status = inner_->test(*transfer.inner, done, actual.data(), onWire.data());
    if (!done && status == Status::Ok) return status;
    Transfer ended = transfer;
    transfer.events = {};  // NCCL 2.26 and 2.27 go on testing a request that has failed
    if (done) transfers_.release(transfer);
    lock.unlock();

    const int64_t end = now();
    for (uint8_t i = 0; i < ended.count; ++i) {
      if (done && observers_.recorder) {
        observers_.recorder->record({ended.start, end, ended.number, number_,
                                     static_cast<uint32_t>(actual[i]), static_cast<uint32_t>(onWire[i]),
                                     ended.capacities[i], ended.tags[i], i, direction_});
      }
      // Only now is it known how much of a receive buffer was filled.
      const int action = done && isReceiver() ? profiler::kUpdateAndStop : profiler::kStop;
      if (ended.events[i]) report(ended, i, action, nullptr, actual[i]);
    }
    if (done && sizes) std::copy_n(actual.begin(), ended.count, sizes);
    return status;
  }

  // The profiler's pending events stay open, as NCCL's own do after an abort. A connection may outlive the
  // communicator that started them, and the profiler has then freed them.
  void close() noexcept override {
    inner_.reset();
    if (observers_.recorder) observers_.recorder->closeConnection(number_);
    delete this;
  }

 private:
  struct Transfer : Request {
    int64_t start;
    uint8_t count;
    Request* inner = nullptr;
    uint64_t number = 0;
    std::array<int, kMaxGroupSize> tags{};
    std::array<uint32_t, kMaxGroupSize> capacities{};
    std::array<void*, kMaxGroupSize> events{};
  };

  bool isReceiver() const { return direction_ == Direction::Receive; }
  int64_t now() const { return observers_.recorder ? Recorder::now() : 0; }

  // An event starts only for a request that has been accepted, and once for each buffer: NCCL's example
  // profiler has room for 8 events in a step, and does not check.
  template <class Post>
  Status post(std::span<const Target> buffers, Request*& request, Post postInner) {
    std::unique_lock lock(mutex_);
    Transfer made{{this}, now(), static_cast<uint8_t>(buffers.size())};
    const Status status = postInner();
    if (!request) return status;
    made.inner = request;
    made.number = posted_++;
    // The pool is as large as the inner connection's, so it has room for whatever that one takes.
    Transfer& transfer = *transfers_.acquire(made);
    lock.unlock();
    for (size_t i = 0; i < buffers.size(); ++i) {
      transfer.tags[i] = buffers[i].tag;
      transfer.capacities[i] = buffers[i].capacity;
      void* handle = buffers[i].profilerHandle;  // null for the bootstrap ring
      if (handle && observers_.profiler) report(transfer, i, profiler::kStart, handle, buffers[i].capacity);
    }
    request = &transfer;
    return status;
  }

  // A profiler's failure is not the transfer's, so the result is ignored.
  void report(Transfer& transfer, size_t buffer, int action, void* handle, size_t length) const {
    constexpr int kHiddenByUcx = -1;
    if (observers_.rdma) {
      profiler::IbEvent data{.device = port_,
                             .workRequest = transfer.number,
                             .opcode = isReceiver() ? profiler::kIbReceive : profiler::kIbWrite,
                             .queuePair = kHiddenByUcx,
                             .length = length};
      observers_.profiler(&transfer.events[buffer], action, handle, profiler::kIbId, &data);
    } else {
      profiler::SocketEvent data{.descriptor = kHiddenByUcx,
                                 .operation = isReceiver() ? profiler::kSocketReceive : profiler::kSocketSend,
                                 .length = length};
      observers_.profiler(&transfer.events[buffer], action, handle, profiler::kSocketId, &data);
    }
  }

  ConnectionHandle inner_;
  const Direction direction_;
  const Observers observers_;
  const int port_;
  const uint32_t number_;  // in the trace
  std::mutex mutex_;
  uint64_t posted_ = 0;
  SlotPool<Transfer, kMaxSends> transfers_;
};

}  // namespace

ConnectionHandle observed(ConnectionHandle connection, Direction direction, Observers observers) {
  if (!observers.recorder && !observers.profiler) return connection;
  return ConnectionHandle(new Observed(std::move(connection), direction, std::move(observers)));
}

}  // namespace nccl_ucx::telemetry
