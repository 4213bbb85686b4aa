#include "net/listener.h"

#include "base/random.h"
#include "ucx/receiver.h"

namespace nccl_ucx::net {

Listener::Listener(uintptr_t context, Workers workers)
    : context_(context), secret_{randomNumber(), randomNumber()}, workers_(std::move(workers)) {}

bool Listener::admits(const link::Connect& call) const {
  // Compared in one go, so that the time taken tells nothing.
  if (((call.secret[0] ^ secret_[0]) | (call.secret[1] ^ secret_[1])) != 0) return false;
  return !attempt_ || (call.attempt == *attempt_ && call.rails == rails_.size() && !rails_[call.rail]);
}

link::Frame Listener::answer(const std::shared_ptr<link::Link>& link, const link::Connect& call) {
  attempt_ = call.attempt;
  rails_.resize(call.rails);
  ucx::Worker& worker = *workers_[call.rail % workers_.size()];
  try {
    if (const auto why = link::disagreement(call.from, worker.self()))
      throw Error(Status::InvalidUsage, *why);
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
  for (const ConnectionHandle& rail : rails_) ready &= rail && static_cast<ucx::Receiver&>(*rail).pollOpen();
  if (!ready) return nullptr;
  workers_.clear();
  return bundle(std::exchange(rails_, {}));
}

}  // namespace nccl_ucx::net
