#include "proto/peer/peers.h"

namespace nccl_ucx::proto {

std::shared_ptr<PeerMonitor> Peers::monitorOf(uint64_t key) {
  const std::lock_guard lock(mutex_);
  const auto found = monitors_.find(key);
  if (found != monitors_.end() && (found->second.use_count() > 1 || found->second->hasLiveSocket()))
    return found->second;
  return monitors_.insert_or_assign(key, std::make_shared<PeerMonitor>(key_, key, clock_.now()))
      .first->second;
}

std::shared_ptr<PeerMonitor> Peers::call(uint64_t key, const std::vector<oob::Address>& addresses,
                                         oob::Dialer& dialer) {
  std::shared_ptr<PeerMonitor> monitor = monitorOf(key);
  monitor->addAddresses(addresses, &dialer);
  return monitor;
}

std::shared_ptr<PeerMonitor> Peers::meet(const oob::PeerInfo& peer,
                                         const std::shared_ptr<oob::Channel>& channel) {
  std::shared_ptr<PeerMonitor> monitor = monitorOf(peer.key);
  monitor->addAddresses(peer.controlAddresses, nullptr);
  if (channel) monitor->adopt(channel);
  return monitor;
}

void Peers::watchAll() {
  const std::lock_guard lock(mutex_);
  for (const auto& [key, monitor] : monitors_) monitor->watch();
}

bool Peers::onFrame(const oob::Frame& frame, const std::shared_ptr<oob::Channel>& channel) {
  const std::lock_guard lock(mutex_);
  if (const auto* pong = std::get_if<oob::Pong>(&frame)) {
    if (const auto found = monitors_.find(pong->ping.to); found != monitors_.end())
      found->second->onPong(*pong, channel);
    return true;
  }
  const auto* ping = std::get_if<oob::Ping>(&frame);
  if (!ping) return false;
  oob::Pong pong{*ping, ping->to == key_};
  if (pong.isFromAddressee) {
    channel->authenticate();
    for (const auto& [worker, lastTick] : workerTicks_) {
      if (clock_.now() - lastTick >= kGrace && pong.stuckWorkers.size() < UINT8_MAX)
        pong.stuckWorkers.push_back(worker);
    }
    // A process that calls itself holds both ends of the socket, and needs only one.
    if (const auto found = monitors_.find(ping->from); found != monitors_.end() && ping->from != key_)
      found->second->adopt(channel);
  }
  channel->send(pong);
  return true;
}

void Peers::tick(oob::Dialer& dialer) {
  const std::lock_guard lock(mutex_);
  clock_.advance(time_.now());
  std::erase_if(monitors_, [](const auto& entry) { return entry.second.use_count() == 1; });
  for (const auto& [key, monitor] : monitors_) monitor->tick(clock_.now(), dialer);
}

void Peers::onWorkerTick(uint64_t worker) {
  const std::lock_guard lock(mutex_);
  workerTicks_[worker] = clock_.now();
}

void Peers::forgetWorker(uint64_t worker) {
  const std::lock_guard lock(mutex_);
  workerTicks_.erase(worker);
}

}  // namespace nccl_ucx::proto
