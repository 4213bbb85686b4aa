#include "ucx/comm.h"

#include <thread>

#include "base/log.h"
#include "base/text.h"
#include "gpu/runtime.h"

namespace nccl_ucx::ucx {

Comm::~Comm() = default;

void Comm::adoptEnd(p2p::Session& session, std::unique_ptr<p2p::ConnectionEnd> end, uint64_t number) {
  session_ = &session;
  end_ = std::move(end);
  end_->setOwner(this);
  std::vector<std::string> names;
  for (const p2p::Rail* rail : end_->rails()) names.push_back(rail->local().name);
  for (const p2p::Link* link : end_->links()) ports_.push_back(link->local.index);
  const oob::PeerInfo& peer = end_->peer().info;
  route_ = {number, peer.process, formatted("%.64s:%u", peer.host.c_str(), peer.pid), joined(names, "+"),
            ports_.front()};
}

Registration* Comm::registerMemory(const MemoryRange& range) {
  Ports& allPorts = worker_->shared_.ports;
  auto memory = std::make_unique<Memory>();
  memory->address = reinterpret_cast<uintptr_t>(range.address);
  memory->size = range.size;
  // Pinning is slow, and may wait for CUDA, so it happens outside the lock.
  for (size_t link = 0; link < ports_.size(); ++link) {
    std::shared_ptr<Region> region = allPorts.pin(ports_[link], range, worker_->id());
    if (!region) continue;
    memory->keys[link] = {region->localKey(), region->remoteKey()};
    memory->regions.push_back(std::move(region));
  }
  const bool onGpu = range.onGpu && range.size > 0;
  const bool staged = onGpu && allPorts.devices()[ports_.front()].gpu == GpuAccess::Staged;
  std::unique_ptr<gpu::Copier> copier = staged ? gpu::runtime().makeCopier() : nullptr;

  const Lock guard = lock();
  if (!copier_) copier_ = std::move(copier);
  memory->staging = staged ? copier_.get() : nullptr;
  memory->onlyNicReaches = onGpu && !staged;
  if (memory->onlyNicReaches) prepareGpuDirect();
  Registration* registration = memory.get();
  memories_.emplace(registration, std::move(memory));
  return registration;
}

void Comm::deregisterMemory(Registration* registration) {
  std::vector<std::shared_ptr<Region>> regions;  // unpinned after the lock is released
  Lock guard = lock();
  if (!memories_.contains(registration)) return;
  Memory& memory = *memories_.at(registration);
  if (memory.onlyNicReaches) finishFlushes(guard);
  if (memory.transfers > 0) finish(guard);
  regions = std::move(memory.regions);
  if (memory.transfers == 0) memories_.erase(registration);  // a request may yet be tested, and points to it
}

void Comm::close() noexcept {
  try {
    Lock guard = lock();
    if (end_) {
      finishFlushes(guard);
      finish(guard);
      session_->remove(*end_);
      end_.reset();
      engine().pump();
    }
  } catch (const std::exception& error) {
    // The session may still point to this comm's buffers and requests, so it is left as it is.
    return log::warn("cannot close a connection: %s", error.what());
  }
  delete this;
}

// A live peer that has seen the Close stops using our buffers by itself, and the session's other connections
// carry on. Only if it does not answer are the endpoints destroyed.
void Comm::finish(Lock& lock) {
  constexpr std::chrono::milliseconds kPromptTime{200};
  constexpr std::chrono::milliseconds kPingInterval{50};
  if (std::exchange(finished_, true)) return;
  session_->beginClose(*end_);
  engine().pump();
  const Clock::time_point start = Clock::now();
  Clock::time_point nextPing = start + kPromptTime;
  progressWhile(lock, [&](Clock::time_point now) {
    if (now >= nextPing) {
      engine().pingPeers(now);
      nextPing = now + kPingInterval;
    }
    return session_->shouldAwaitClose(*end_, start, now);
  });
  session_->endClose(*end_);
}

void Comm::progressWhile(Lock& lock, const std::function<bool(Clock::time_point now)>& holds) {
  constexpr std::chrono::microseconds kSpinTime{200};
  Clock::time_point lastEvent = Clock::now();
  for (Clock::time_point now = lastEvent; holds(now); now = Clock::now()) {
    if (progress()) {
      lastEvent = now;
      if (!holds(now)) return;
    }
    lock.unlock();
    if (now - lastEvent < kSpinTime) {
      std::this_thread::yield();
    } else {
      std::this_thread::sleep_for(kSpinTime);
    }
    lock.lock();
  }
}

}  // namespace nccl_ucx::ucx
