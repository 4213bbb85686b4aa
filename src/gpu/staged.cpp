#include "gpu/staged.h"

#include <algorithm>
#include <bit>
#include <list>
#include <mutex>

#include "base/mapping.h"
#include "base/slot_pool.h"
#include "gpu/runtime.h"

namespace nccl_ucx::gpu {
namespace {

// Stands in the network for one GPU buffer at a time.
struct Bounce {
  explicit Bounce(size_t size) : memory(size, "cannot make a buffer to stage GPU memory") {}

  const Mapping memory;
  Registration* registration = nullptr;  // the inner connection's
  Registration* user = nullptr;          // the GPU buffer's, while it stands in
  bool isAborted = false;
};

class Staged final : public Connection {
 public:
  explicit Staged(ConnectionHandle inner) : inner_(std::move(inner)) {}

  Registration* registerMemory(const MemoryRange& range) override {
    // It refuses managed memory.
    if (!range.onGpu || range.size == 0 || runtime().isManaged(range.address))
      return inner_->registerMemory(range);
    std::unique_ptr<Copier> copier = runtime().makeCopier();
    const std::lock_guard lock(mutex_);
    if (!copier_) copier_ = std::move(copier);
    return &onGpu_.emplace_back();
  }

  // A transfer that is under way ends as it would on the inner connection.
  void deregisterMemory(Registration* memory) override {
    const std::lock_guard lock(mutex_);
    if (onGpu_.remove_if([&](const Registration& each) { return &each == memory; }) == 0)
      return inner_->deregisterMemory(memory);
    for (Bounce& bounce : bounces_) {
      if (bounce.user == memory && !std::exchange(bounce.isAborted, true))
        inner_->deregisterMemory(bounce.registration);
    }
  }

  Status send(const Message& message, Request*& request) override {
    const std::lock_guard lock(mutex_);
    Transfer transfer{{this}};
    Message onHost = message;
    if (Bounce* bounce = transfer.bounces[0] = findBounce(transfer, message.memory, message.size)) {
      copier_->copy({message.data, message.size}, bounce->memory.data());
      onHost.data = bounce->memory.data();
      onHost.memory = bounce->registration;
    }
    const Status status = inner_->send(onHost, request);
    if (request && transfer.bounces[0]) transfer.bounces[0]->user = message.memory;
    wrap(transfer, request);
    return status;
  }

  Status receive(std::span<const Target> targets, Request*& request) override {
    const std::lock_guard lock(mutex_);
    Transfer transfer{{this}, targets.size()};
    std::array<Target, kMaxGroupSize> onHost;
    for (size_t i = 0; i < targets.size(); ++i) {
      Target& target = onHost[i] = targets[i];
      Bounce* bounce = transfer.bounces[i] = findBounce(transfer, target.memory, target.capacity);
      if (!bounce) continue;
      transfer.targets[i] = std::exchange(target.data, bounce->memory.data());
      target.memory = bounce->registration;
    }
    const Status status = inner_->receive(std::span(onHost).first(targets.size()), request);
    for (size_t i = 0; request && i < targets.size(); ++i) {
      if (transfer.bounces[i]) transfer.bounces[i]->user = targets[i].memory;
    }
    wrap(transfer, request);
    return status;
  }

  // The copy is the GPU runtime's own, and needs none.
  Status flush(std::span<const Target> /*targets*/, Request*& /*request*/) override { return Status::Ok; }

  Status test(Request& request, bool& done, int* sizes, int* wireSizes) override {
    const std::lock_guard lock(mutex_);
    auto& transfer = static_cast<Transfer&>(request);
    if (transfer.inner) {
      const Status status = inner_->test(*transfer.inner, done, transfer.sizes.data(), wireSizes);
      if (!std::exchange(done, false)) return status;
      transfer.inner = nullptr;
    }
    for (size_t i = 0; i < transfer.count; ++i) {
      if (!transfer.targets[i]) continue;
      const Bounce& bounce = *transfer.bounces[i];
      if (bounce.isAborted)
        throw Error(Status::InvalidUsage, "GPU memory was deregistered during a transfer");
      copier_->copy({bounce.memory.data(), static_cast<size_t>(transfer.sizes[i])}, transfer.targets[i]);
    }
    for (Bounce* bounce : transfer.bounces) {
      if (bounce) bounce->user = nullptr;
    }
    if (sizes) std::copy_n(transfer.sizes.begin(), transfer.count, sizes);
    transfers_.release(transfer);
    done = true;
    return Status::Ok;
  }

  Route route() const override { return inner_->route(); }
  void close() noexcept override { delete this; }

 private:
  struct Transfer : Request {
    size_t count = 1;
    Request* inner = nullptr;  // null once it is done
    std::array<Bounce*, kMaxGroupSize> bounces{};
    std::array<std::byte*, kMaxGroupSize> targets{};  // on the GPU
    std::array<int, kMaxGroupSize> sizes{};
  };

  // Null for host memory.
  Bounce* findBounce(const Transfer& transfer, Registration* memory, size_t size) {
    if (std::ranges::none_of(onGpu_, [&](const Registration& each) { return &each == memory; }))
      return nullptr;
    size = std::bit_ceil(std::max<size_t>(size, 4096));
    const auto spare = std::ranges::find_if(bounces_, [&](const Bounce& each) {
      return !each.user && !each.isAborted && each.memory.size() == size &&
             std::ranges::count(transfer.bounces, &each) == 0;
    });
    Bounce& bounce = spare != bounces_.end() ? *spare : bounces_.emplace_back(size);
    if (!bounce.registration)
      bounce.registration = inner_->registerMemory({bounce.memory.data(), size, false});
    return &bounce;
  }

  // The pool is as large as the inner connection's, so it has room for whatever that one takes.
  void wrap(Transfer& transfer, Request*& request) {
    transfer.inner = request;
    if (request) request = transfers_.acquire(transfer);
  }

  std::mutex mutex_;
  std::unique_ptr<Copier> copier_;
  std::list<Registration> onGpu_;
  std::list<Bounce> bounces_;
  SlotPool<Transfer, kMaxSends> transfers_;
  const ConnectionHandle inner_;  // closes before its buffers go
};

}  // namespace

ConnectionHandle staged(ConnectionHandle connection) {
  return ConnectionHandle(new Staged(std::move(connection)));
}

}  // namespace nccl_ucx::gpu
