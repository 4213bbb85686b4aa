#include "net/rails.h"

#include <algorithm>
#include <mutex>

#include "base/slot_pool.h"

namespace nccl_ucx::net {
namespace {

// A smaller message goes whole over one rail, since a cut would save less than it costs.
constexpr uint32_t kSmallestSpread = 32 << 10;
// No LL word or LL128 line is cut, so each still arrives as a whole.
constexpr uint32_t kCutAlignment = 128;

// Every rail carries a part of every message, if only an empty one. So each rail matches messages to buffers
// by itself, and all of them come to the same answer.
class Bundle final : public Connection {
 public:
  explicit Bundle(std::vector<ConnectionHandle> rails) : rails_(std::move(rails)) {}

  Registration* registerMemory(void* address, size_t size, bool onGpu) override {
    auto memory = std::make_unique<Memory>();
    try {
      for (size_t rail = 0; rail < rails_.size(); ++rail) {
        memory->onRail[rail] = rails_[rail]->registerMemory(address, size, onGpu);
      }
    } catch (...) {
      deregister(*memory);
      throw;
    }
    const std::lock_guard lock(mutex_);
    Registration* registration = memory.get();
    memories_.emplace(registration, std::move(memory));
    return registration;
  }

  void deregisterMemory(Registration* registration) override {
    std::unique_lock lock(mutex_);
    const auto entry = memories_.extract(registration);
    lock.unlock();
    if (entry) deregister(*entry.mapped());
  }

  Status send(const Part& whole, Request*& request) override {
    const std::lock_guard lock(mutex_);
    const auto count = static_cast<uint32_t>(rails_.size());
    const uint32_t even = (whole.size / count + kCutAlignment) / kCutAlignment * kCutAlignment;
    const uint32_t share = whole.size < kSmallestSpread ? whole.size : even;
    ++turn_;
    return post(request, Kind::Send, [&](size_t rail, Request*& inner) {
      Part part = whole;
      part.offset = std::min<uint32_t>((rail + turn_) % count * share, whole.size);
      part.size = std::min(share, whole.size - part.offset);
      part.memory = on(rail, whole.memory);
      return rails_[rail]->send(part, inner);
    });
  }

  Status receive(std::span<const Target> targets, Request*& request) override {
    return postTargets(targets, request, Kind::Receive, &Connection::receive);
  }

  Status flush(std::span<const Target> targets, Request*& request) override {
    return postTargets(targets, request, Kind::Flush, &Connection::flush);
  }

  Status test(Request& request, bool& done, int* sizes) override {
    const std::lock_guard lock(mutex_);
    auto& transfer = static_cast<Transfer&>(request);
    bool waiting = false;
    for (size_t rail = 0; rail < rails_.size(); ++rail) {
      Request*& inner = transfer.onRail[rail];
      if (!inner) continue;
      bool innerDone = false;
      const Status status = rails_[rail]->test(*inner, innerDone, transfer.sizes.data());
      if (status != Status::Ok) return status;
      if (innerDone) inner = nullptr;
      waiting |= !innerDone;
    }
    done = !waiting;
    if (waiting) return Status::Ok;
    if (sizes) std::copy_n(transfer.sizes.begin(), transfer.count, sizes);
    if (transfer.kind == Kind::Receive) --receives_;
    transfers_.release(transfer);
    return Status::Ok;
  }

  Route route() const override {
    Route route = rails_[0]->route();
    for (size_t rail = 1; rail < rails_.size(); ++rail) {
      route.device.append("+").append(rails_[rail]->route().device);
    }
    return route;
  }

  void close() noexcept override { delete this; }

 private:
  enum class Kind { Send, Receive, Flush };

  struct Memory : Registration {
    std::array<Registration*, kMaxRails> onRail{};
  };

  struct Transfer : Request {
    Kind kind;
    int count;  // of the sizes to report
    std::array<Request*, kMaxRails> onRail{};
    std::array<int, kMaxGroupSize> sizes{};
  };

  static Registration* on(size_t rail, Registration* memory) {
    return memory ? static_cast<Memory*>(memory)->onRail[rail] : nullptr;
  }

  void deregister(const Memory& memory) {
    for (size_t rail = 0; rail < rails_.size(); ++rail) rails_[rail]->deregisterMemory(memory.onRail[rail]);
  }

  // No rail holds more requests than the bundle, so none refuses what the bundle has room for.
  template <class PostOnRail>
  Status post(Request*& request, Kind kind, PostOnRail postOnRail, int count = 1) {
    if (transfers_.full() || (kind == Kind::Receive && receives_ == kMaxReceives)) return Status::Ok;
    Transfer transfer{{this}, kind, kind == Kind::Flush ? 0 : count};
    bool started = false;
    for (size_t rail = 0; rail < rails_.size(); ++rail) {
      if (const Status status = postOnRail(rail, transfer.onRail[rail]); status != Status::Ok) return status;
      if (!transfer.onRail[rail] && kind != Kind::Flush) throw Error(Status::Internal, "a rail is full");
      started |= transfer.onRail[rail] != nullptr;
    }
    if (kind == Kind::Receive) ++receives_;
    if (started) request = transfers_.acquire(transfer);
    return Status::Ok;
  }

  Status postTargets(std::span<const Target> targets, Request*& request, Kind kind,
                     Status (Connection::*call)(std::span<const Target>, Request*&)) {
    const std::lock_guard lock(mutex_);
    const auto postOnRail = [&](size_t rail, Request*& inner) {
      std::array<Target, kMaxGroupSize> translated;
      for (size_t i = 0; i < targets.size(); ++i) {
        translated[i] = targets[i];
        translated[i].memory = on(rail, targets[i].memory);
      }
      return (*rails_[rail].*call)({translated.data(), targets.size()}, inner);
    };
    return post(request, kind, postOnRail, static_cast<int>(targets.size()));
  }

  const std::vector<ConnectionHandle> rails_;
  std::mutex mutex_;
  std::unordered_map<Registration*, std::unique_ptr<Memory>> memories_;
  size_t receives_ = 0;
  uint32_t turn_ = 0;
  SlotPool<Transfer, kMaxSends> transfers_;
};

}  // namespace

ConnectionHandle bundle(std::vector<ConnectionHandle> rails) {
  if (rails.size() == 1) return std::move(rails[0]);
  return ConnectionHandle(new Bundle(std::move(rails)));
}

}  // namespace nccl_ucx::net
