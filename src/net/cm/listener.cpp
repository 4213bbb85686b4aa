#include "net/cm/listener.h"

#include "base/random.h"
#include "net/cm/rail_pairing.h"

namespace nccl_ucx::net::cm {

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
  const std::lock_guard lock(mutex_);
  if (isClosed_) return channel->send(proto::Answer::staleHandle(call));
  answer_.give(call, *channel, [&] {
    oob::Accept accept{
        .routing = {}, .request = call.request, .peer = side_.self, .rails = pairPorts(call, side_, router_)};
    accept.standby = pairStandbys(call, side_, router_, accept.rails);
    oob::Connect checked = call;
    router_.dropAddressesThatLeadBack(checked.peer, side_.ports.front().index, side_.self);
    comm_ = ucx::ReceiveComm::open(side_.worker, checked, channel, accept);
    return comm_ ? std::optional(std::move(accept)) : std::nullopt;
  });
}

ConnectionHandle Listener::accept() {
  std::unique_lock lock(mutex_);
  const std::shared_ptr<ucx::Worker> worker = side_.worker;
  lock.unlock();
  if (worker) worker->runTasks();
  lock.lock();
  answer_.check();
  if (!comm_ || !comm_->pollOpen()) return nullptr;
  side_.worker.reset();
  return std::move(comm_);
}

void Listener::close() {
  std::unique_lock lock(mutex_);
  const std::shared_ptr<ucx::Worker> worker = std::move(side_.worker);
  const ucx::ReceiveComm::Handle comm = std::move(comm_);
  isClosed_ = true;
  lock.unlock();
}

}  // namespace nccl_ucx::net::cm
