#include "telemetry/traced.h"

#include <algorithm>

#include "base/slot_pool.h"

namespace nccl_ucx::telemetry {
namespace {

class Traced final : public Connection {
 public:
  Traced(ConnectionHandle inner, Direction direction, std::shared_ptr<Recorder> recorder)
      : inner_(std::move(inner)),
        recorder_(std::move(recorder)),
        direction_(direction),
        number_(recorder_->openConnection(inner_->route(), direction)) {}

  Registration* registerMemory(const MemoryRange& range) override { return inner_->registerMemory(range); }
  void deregisterMemory(Registration* memory) override { inner_->deregisterMemory(memory); }
  // A flush is no transfer, so its request goes to NCCL unwrapped.
  Status flush(std::span<const Target> targets, Request*& request) override {
    return inner_->flush(targets, request);
  }
  Route route() const override { return inner_->route(); }

  Status send(const Message& message, Request*& request) override {
    const Target described{nullptr, message.size, message.tag, nullptr, Polling::No, nullptr};
    return post({&described, 1}, request, [&](Request*& inner) { return inner_->send(message, inner); });
  }

  Status receive(std::span<const Target> targets, Request*& request) override {
    return post(targets, request, [&](Request*& inner) { return inner_->receive(targets, inner); });
  }

  Status test(Request& request, bool& done, int* sizes) override {
    const std::lock_guard lock(mutex_);
    auto& transfer = static_cast<Transfer&>(request);
    std::array<int, kMaxGroupSize> actual{};
    const Status status = inner_->test(*transfer.inner, done, actual.data());
    if (!done) return status;
    const int64_t end = Recorder::now();
    for (uint8_t i = 0; i < transfer.count; ++i) {
      recorder_->record({transfer.start, end, transfer.group, number_, static_cast<uint32_t>(actual[i]),
                         transfer.capacities[i], transfer.tags[i], i, direction_});
    }
    if (sizes) std::copy_n(actual.begin(), transfer.count, sizes);
    transfers_.release(transfer);
    return status;
  }

  void close() noexcept override {
    inner_.reset();
    recorder_->closeConnection(number_);
    delete this;
  }

 private:
  struct Transfer : Request {
    int64_t start;
    uint64_t group;
    uint8_t count;
    Request* inner = nullptr;
    std::array<int, kMaxGroupSize> tags{};
    std::array<uint32_t, kMaxGroupSize> capacities{};
  };

  // The pool is as large as the inner connection's, so it has room for whatever that one takes.
  template <class Post>
  Status post(std::span<const Target> targets, Request*& request, Post postInner) {
    const std::lock_guard lock(mutex_);
    Transfer transfer{{this}, Recorder::now(), groups_, static_cast<uint8_t>(targets.size())};
    const Status status = postInner(transfer.inner);
    if (!transfer.inner) return status;
    std::ranges::transform(targets, transfer.tags.begin(), &Target::tag);
    std::ranges::transform(targets, transfer.capacities.begin(), &Target::capacity);
    ++groups_;
    request = transfers_.acquire(transfer);
    return status;
  }

  ConnectionHandle inner_;
  const std::shared_ptr<Recorder> recorder_;
  const Direction direction_;
  const uint32_t number_;
  std::mutex mutex_;
  uint64_t groups_ = 0;
  SlotPool<Transfer, kMaxSends> transfers_;
};

}  // namespace

ConnectionHandle traced(ConnectionHandle connection, Direction direction,
                        std::shared_ptr<Recorder> recorder) {
  return ConnectionHandle(new Traced(std::move(connection), direction, std::move(recorder)));
}

}  // namespace nccl_ucx::telemetry
