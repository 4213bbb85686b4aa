#include "net/cm/listener.h"

#include "base/random.h"
#include "net/cm/rail_pairing.h"

namespace nccl_ucx::net::cm {

oob::Refuse staleHandle(const oob::Connect& call) {
  return {
      call.routing.reversed(), call.request, oob::Refuse::Kind::Fault,
      "the handle is stale: it has been used, or its listener is closed; each connect needs a fresh handle "
      "from listen"};
}

Listener::Listener(Side side, const Router& router)
    : context_(side.context),
      workerId_(side.worker->id()),
      secret_{randomNumber(), randomNumber()},
      router_(router),
      side_(std::move(side)) {}

// Compared in one go, so that the time taken tells nothing.
bool Listener::hasSecret(const oob::Secret& shown) const {
  return ((shown[0] ^ secret_[0]) | (shown[1] ^ secret_[1])) == 0;
}

void Listener::answer(const oob::Connect& call, const std::shared_ptr<oob::Channel>& channel) {
  using Kind = oob::Refuse::Kind;
  const std::lock_guard lock(mutex_);
  // A caller whose control socket broke asks again.
  if (answer_ && call.request == request_) return channel->send(*answer_);
  if (answer_ || !side_.worker) return channel->send(staleHandle(call));
  request_ = call.request;
  try {
    oob::Accept accept{
        .routing = {}, .request = call.request, .peer = side_.self, .rails = pairPorts(call, side_, router_)};
    accept.standby = pairStandbys(call, side_, router_, accept.rails);
    oob::Connect checked = call;
    router_.dropAddressesThatLeadBack(checked.peer, side_.ports.front().index, side_.self);
    comm_ = ucx::ReceiveComm::open(side_.worker, checked, channel, accept);
    if (!comm_)
      return channel->send(oob::Refuse{call.routing.reversed(), call.request, Kind::SessionEnded, {}});
    answer_ = std::move(accept);
    return;
  } catch (const Error& error) {
    failure_ = error;
  } catch (const std::bad_alloc&) {
    failure_ = Error(Status::System, "out of memory");
  }
  const bool isMismatch = failure_->status() == Status::InvalidUsage;
  answer_ = oob::Refuse{call.routing.reversed(), call.request, isMismatch ? Kind::Mismatch : Kind::Fault,
                        (isMismatch ? "" : "it could not accept the connection, and reports: ") +
                            std::string(failure_->what())};
  channel->send(*answer_);
}

ConnectionHandle Listener::accept() {
  std::unique_lock lock(mutex_);
  const std::shared_ptr<ucx::Worker> worker = side_.worker;
  lock.unlock();
  if (worker) worker->runTasks();
  lock.lock();
  if (failure_) throw Error(*failure_);
  if (!comm_ || !comm_->pollOpen()) return nullptr;
  side_.worker.reset();
  return std::move(comm_);
}

void Listener::close() {
  std::unique_lock lock(mutex_);
  const std::shared_ptr<ucx::Worker> worker = std::move(side_.worker);
  const ucx::ReceiveComm::Handle comm = std::move(comm_);
  answer_.reset();
  lock.unlock();
}

}  // namespace nccl_ucx::net::cm
