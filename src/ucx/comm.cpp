#include "ucx/comm.h"

#include "base/log.h"
#include "base/text.h"

namespace nccl_ucx::ucx {

Comm::~Comm() = default;

void Comm::adopt(proto::Session& session, std::unique_ptr<proto::ConnectionEnd> end,
                 const oob::Accept& accept) {
  session_ = &session;
  end_ = std::move(end);
  end_->setOwner(this);
  std::vector<std::string> names;
  for (const proto::Rail* rail : end_->rails()) names.push_back(rail->local().name);
  for (const proto::Link* link : end_->links()) ports_.push_back(link->local.index);
  const oob::SessionId& receivers = accept.routing.from;
  route_ = {receivers.worker + (receivers.number << 32) + accept.receiver, end_->peer().info.process,
            end_->peer().name(), joined(names, "+"), ports_.front()};
}

Registration* Comm::registerMemory(const MemoryRange& range) {
  auto memory = std::make_unique<Memory>();
  memory->address = reinterpret_cast<uintptr_t>(range.address);
  memory->size = range.size;
  // Pinning is slow, and may wait for CUDA, so it happens outside the lock.
  for (size_t link = 0; link < ports_.size(); ++link) {
    std::shared_ptr<const proto::Keys> keys = worker_->pin(ports_[link], range);
    if (keys) memory->keys[link] = *memory->pins.emplace_back(std::move(keys));
  }
  memory->onlyNicReaches = range.onGpu && range.size > 0;

  const Lock guard = lock();
  if (memory->onlyNicReaches) prepareGpuDirect();
  Registration* registration = memory.get();
  memories_.emplace(registration, std::move(memory));
  return registration;
}

void Comm::deregisterMemory(Registration* registration) {
  std::vector<std::shared_ptr<const proto::Keys>> pins;  // unpinned after the lock is released
  Lock guard = lock();
  if (!memories_.contains(registration)) return;
  Memory& memory = *memories_.at(registration);
  if (memory.onlyNicReaches) finishFlushes(guard);
  if (memory.transfers > 0) finish(guard);
  pins = std::move(memory.pins);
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

void Comm::finish(Lock& lock) {
  proto::Closing closing(engine(), *session_, *end_);
  progressUntil(lock, [&] { return closing.isOver(); });
}

// NCCL's own threads still poll while the process exits, and are not told of an error for it. But a late
// destructor must not wait for ever.
Status Comm::whileExiting() {
  static const Clock::time_point first = Clock::now();
  if (Clock::now() - first < proto::kGrace) return Status::Ok;
  throw Error(Status::InvalidUsage, "a transfer cannot be made while the process exits");
}

}  // namespace nccl_ucx::ucx
