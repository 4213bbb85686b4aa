#include "net/listener.h"

#include "base/random.h"
#include "ucx/receiver.h"

namespace nccl_ucx::net {

Listener::Listener(uintptr_t context, Workers workers, Detour detour)
    : context_(context),
      secret_{randomNumber(), randomNumber()},
      detour_(std::move(detour)),
      workers_(std::move(workers)) {}

bool Listener::admits(const link::Connect& call) const {
  // Compared in one go, so that the time taken tells nothing.
  if (((call.secret[0] ^ secret_[0]) | (call.secret[1] ^ secret_[1])) != 0) return false;
  return !attempt_ || (call.attempt == *attempt_ && call.rails == rails_.size() && !rails_[call.rail]);
}

ucx::Worker& Listener::workerFor(const link::Connect& call) {
  ucx::Worker& asked = *workers_[call.rail % workers_.size()];
  std::shared_ptr<ucx::Worker> other = detour_(asked, call.from);
  return other ? *detours_.emplace_back(std::move(other)) : asked;
}

link::Frame Listener::answer(const std::shared_ptr<link::Link>& link, const link::Connect& call,
                             link::Switchboard& switchboard) {
  attempt_ = call.attempt;
  rails_.resize(call.rails);
  try {
    ucx::Worker& worker = workerFor(call);
    if (const auto why = link::disagreement(call.from, worker.self()))
      throw Error(Status::InvalidUsage, *why);
    const link::Address& address = worker.device().linkAddress;
    if (!call.redirected && !worker.device().rdma && address != workers_[0]->device().linkAddress) {
      return link::Redirect{call.attempt, call.rail, switchboard.listenOn(address)};
    }
    const ucx::Worker::Lock lock = worker.lock();
    ucx::Receiver& receiver = worker.sessionWith(call.from, link).addReceiver(call.channel);
    rails_[call.rail].reset(&receiver);
    return link::Welcome{call.attempt, call.rail, static_cast<uint8_t>(receiver.flowIndex()), worker.self()};
  } catch (const Error& error) {
    failure_ = error;
    return link::Refuse{call.attempt, error.status() == Status::InvalidUsage, error.what()};
  }
}

ConnectionHandle Listener::accept() {
  if (failure_) throw Error(*failure_);
  bool ready = !rails_.empty();
  for (const ConnectionHandle& rail : rails_) ready &= rail && static_cast<ucx::Receiver&>(*rail).pollTaken();
  if (!ready) return nullptr;
  workers_.clear();
  detours_.clear();
  return bundle(std::exchange(rails_, {}));
}

}  // namespace nccl_ucx::net
