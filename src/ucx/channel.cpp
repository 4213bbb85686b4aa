#include "ucx/channel.h"

#include <algorithm>
#include <thread>

#include "base/log.h"
#include "base/text.h"

namespace nccl_ucx::ucx {

Channel::Channel(Session& session, Flow& flow, uint32_t number, RecordKind farewell)
    : session_(session),
      flow_(flow),
      worker_(session.worker().shared_from_this()),
      number_(number),
      farewell_(farewell) {}

Route Channel::routeFor(uint64_t sendingWorker) const {
  const link::Party& peer = session_.peer();
  return {sendingWorker + number_, peer.process, formatted("%.64s:%u", peer.host.c_str(), peer.pid),
          worker().device().name};
}

Registration* Channel::registerMemory(void* address, size_t size, bool onGpu) {
  // Pinning is slow, and may wait for CUDA, so it happens outside the lock.
  const std::shared_ptr<Region> region = worker().context().pin(worker(), address, size, onGpu);
  if (onGpu && !worker().self().staged) worker().scratch();
  const Worker::Lock lock = worker().lock();
  auto memory = std::make_unique<Memory>();
  memory->region = region;
  if (onGpu) worker().adoptCudaContext();
  prepare(*memory);
  Registration* registration = memory.get();
  memories_.emplace(registration, std::move(memory));
  return registration;
}

Memory& Channel::withoutHandle(size_t size) {
  if (size > 0 && worker().self().rdma) throw Error(Status::InvalidArgument, "a buffer has no memory handle");
  return unregistered_;
}

void Channel::deregisterMemory(Registration* registration) {
  std::shared_ptr<Region> region;  // unpinned after the lock is released
  Worker::Lock lock = worker().lock();
  if (!memories_.contains(registration)) return;
  Memory& memory = *memories_.at(registration);
  if (memory.transfers > 0) finish(lock);
  if (operations_ > 0 && memory.transfers > 0) {  // UCX still names it
    if (memory.region) worker().context().evict(*memory.region);
    return;
  }
  memory.loopbackKey.reset();
  region = std::move(memory.region);
  if (memory.transfers == 0) memories_.erase(registration);  // a request may yet be tested, and points to it
}

bool Channel::hasTransfers() const {
  return unregistered_.transfers > 0 ||
         std::ranges::any_of(memories_, [](const auto& entry) { return entry.second->transfers > 0; });
}

void Channel::close() noexcept try {
  std::shared_ptr<Worker> keptAlive;  // may be the last owner, so it outlives the lock
  std::vector<std::shared_ptr<Region>> regions;
  Worker::Lock lock = worker().lock();
  finish(lock);
  for (const auto& [registration, memory] : memories_) {
    memory->loopbackKey.reset();
    if (operations_ == 0) regions.push_back(std::move(memory->region));
    if (memory->region) worker().context().evict(*memory->region);
  }
  keptAlive = std::move(worker_);
  session_.remove(*this);
} catch (const std::exception& error) {
  log::warn("cannot close a connection: %s", error.what());
}

template <class Condition>
void Channel::waitUntil(Worker::Lock& lock, Condition holds) {
  constexpr std::chrono::microseconds kSpinTime{200};
  Clock::time_point lastEvent = Clock::now();
  for (;;) {
    const bool moved = worker().progressAside();
    if (holds()) return;
    const Clock::time_point now = Clock::now();
    if (moved) lastEvent = now;
    lock.unlock();
    if (now - lastEvent < kSpinTime) {
      std::this_thread::yield();
    } else {
      std::this_thread::sleep_for(kSpinTime);
    }
    lock = worker().lock();
  }
}

// A live peer that has seen the farewell stops using our buffers by itself, and the session's other channels
// carry on. Only if it does not answer are the endpoints cut.
void Channel::finish(Worker::Lock& lock) {
  if (std::exchange(finished_, true)) return;
  const bool peerMayWrite = hasOpenGrants();
  const bool owesDelivery = !flow_.isSynced(owedSync_) && failure_ != Failure::PeerClosed;
  if (hasTransfers()) session_.noteAbandonedTransfers();
  fail(Failure::Aborted);
  flow_.note({.kind = farewell_, .channel = number_});
  const uint32_t sync = peerMayWrite || owesDelivery ? flow_.sync() : 0;
  worker().pump();
  releaseResources(false);

  const auto isSettled = [&] { return flow_.isSynced(sync) && operations_ == 0; };
  if (isSettled()) return;
  const Clock::time_point start = Clock::now();
  waitUntil(lock, [&] { return isSettled() || session_.isDoomed() || !session_.isWorthWaitingFor(start); });
  if (operations_ == 0 && (!peerMayWrite || flow_.isSynced(sync))) return;

  session_.abort("transfers to it were aborted here while it did not answer");
  const auto isReleased = [&] { return session_.isQuiet() && operations_ == 0; };
  const Clock::time_point deadline = Clock::now() + Session::kCancelTime;
  waitUntil(lock, [&] { return isReleased() || Clock::now() >= deadline; });
  if (!isReleased()) log::warn("UCX has not given up its transfers with %s", session_.description().c_str());
}

void Channel::onSessionEnded() {
  fail(Failure::SessionEnded);
  releaseResources(true);
}

void Channel::fail(Failure failure) {
  if (hasFailed()) return;
  failure_ = failure;
  flow_.forget(*this);
  onFailure();
}

void Channel::failOverrun(uint32_t messageSize, uint32_t bufferSize) {
  overrunMessage_ = messageSize;
  overrunBuffer_ = bufferSize;
  fail(Failure::Overrun);
}

Status Channel::reportFailure() {
  if (failure_ == Failure::SessionEnded) {
    session_.warnOfLoss(session_.reason().c_str());
    return Status::Remote;
  }
  if (failure_ == Failure::PeerClosed) {
    session_.warnOfLoss("it closed the connection before a transfer was done");
    return Status::Remote;
  }
  const char* peer = session_.description().c_str();
  const bool first = !std::exchange(reported_, true);
  if (first && failure_ == Failure::Overrun) {
    log::warn(
        "a send of %u bytes met a receive of %u bytes, with %s; check that all ranks pass the same "
        "counts, and register their buffers alike",
        overrunMessage_, overrunBuffer_, peer);
  } else if (first) {
    log::warn("the connection with %s was aborted: memory was deregistered under a transfer", peer);
  }
  return Status::InvalidUsage;
}

void Channel::noteWait(Clock::time_point& firstSeen, Clock::time_point now, Wait wait,
                       std::optional<Wait>& oldest) {
  if (firstSeen == Clock::time_point{}) firstSeen = now;
  wait.since = firstSeen;
  if (!oldest || wait.since < oldest->since) oldest = wait;
}

}  // namespace nccl_ucx::ucx
