#include "net/cm/connection_manager.h"

#include <set>

#include "base/log.h"
#include "base/random.h"

namespace nccl_ucx::net::cm {
namespace {

// As often as an idle path is pinged, within what the kernel's keepalive allows.
std::chrono::seconds keepaliveTime(const Settings& settings) {
  return std::chrono::seconds(std::clamp<int64_t>(settings.peerTimeoutOn(true).count() / 10, 1, 60));
}

// Never reused, even by a later runtime, so that a stale number finds nothing.
uint64_t nextListener() {
  static std::atomic<uint64_t> last = 0;
  return ++last;
}

template <class Map>
Map extractContext(Map& from, uintptr_t context) {
  Map taken;
  for (auto entry = from.begin(); entry != from.end();) {
    const auto current = entry++;
    if (current->second->context() == context) taken.insert(from.extract(current));
  }
  return taken;
}

}  // namespace

ConnectionManager::ConnectionManager(const Settings& settings, const Router& router,
                                     proto::ProcessContext& process)
    : settings_(settings),
      router_(router),
      peers_(process.peers),
      counters_(process.counters),
      poller_([this](const auto& channel, const oob::Frame& frame) { onFrame(channel, frame); },
              keepaliveTime(settings)),
      thread_("nccl-ucx-oob", wakeup_, [this](std::vector<pollfd>& watched) { return step(watched); }) {}

Clock::duration ConnectionManager::step(std::vector<pollfd>& watched) {
  const std::lock_guard lock(mutex_);
  poller_.serve();
  const Clock::time_point now = Clock::now();
  if (now >= nextTick_) {
    nextTick_ = now + proto::kTick;
    peers_.tick(*this);
    poller_.tick(now);
    countWait(now);
  }
  watched.push_back({poller_.descriptor(), POLLIN, 0});
  return nextTick_ - now;
}

// NCCL does not say whom a listener is for, so only `nccl-ucx top` can name the rank that is missing.
void ConnectionManager::countWait(Clock::time_point now) {
  std::erase_if(begun_, [&](const auto& one) {
    return !listeners_.contains(one.first) && !requests_.contains(one.first);
  });
  std::optional<Clock::time_point> since;
  for (const auto& [number, time] : begun_) since = std::min(since.value_or(time), time);
  counters_.setConnecting(since);
  counters_.publish(now);
  const bool stalled = since && settings_.stallWarning.count() > 0 && now - *since >= settings_.stallWarning;
  if (std::exchange(warnedOfWait_, stalled) || !stalled) return;
  log::warn(
      "this rank has waited %ld s for a peer to connect: another rank may not have entered the collective. "
      "`nccl-ucx top` names it; NCCL_NET_UCX_STALL_WARNING=0 silences this warning",
      proto::secondsOf(now - *since));
}

void ConnectionManager::add(ucx::Worker& worker) {
  const std::lock_guard lock(mutex_);
  workers_[worker.id()] = &worker;
}

void ConnectionManager::remove(ucx::Worker& worker) {
  const std::lock_guard lock(mutex_);
  workers_.erase(worker.id());
}

oob::Address ConnectionManager::listenOn(const oob::Address& address) {
  const std::lock_guard lock(mutex_);
  return poller_.listenOn(address, settings_.portRange);
}

std::shared_ptr<oob::Channel> ConnectionManager::dial(const oob::Address& peer) {
  return poller_.dial(router_.fromPeer(peer));
}

oob::Handle ConnectionManager::listen(Side side) {
  const oob::Address address = side.self.controlAddresses.front();
  const oob::Address spare = side.self.controlAddresses.back();
  const uint32_t hostId = side.self.hostId;
  const auto listener = std::make_shared<Listener>(std::move(side), router_);
  const oob::Handle handle{
      address, spare, listener->secret(), peers_.key(), nextListener(), listener->workerId(), 0, hostId};
  const std::lock_guard lock(mutex_);
  listeners_[handle.listener] = listener;
  begun_[handle.listener] = Clock::now();
  return handle;
}

// The caller is spinning anyway, and serves the sockets sooner than a thread that must first be woken.
ConnectionHandle ConnectionManager::accept(uint64_t listener) {
  std::unique_lock lock(mutex_);
  const auto found = listeners_.find(listener);
  if (found == listeners_.end()) throw Error(Status::InvalidArgument, "accept was given a closed listener");
  const std::shared_ptr<Listener> accepting = found->second;
  poller_.serve();
  lock.unlock();
  ConnectionHandle connection = accepting->accept();
  if (!connection) return nullptr;
  lock.lock();
  begun_.erase(listener);
  lock.unlock();
  return connection;
}

std::shared_ptr<ConnectRequest> ConnectionManager::makeRequest(Side side, oob::Handle handle) {
  router_.orderAddresses(handle, side.ports.front().index, handle.hostId != side.self.hostId);
  for (const oob::Address& address : std::set{handle.address, handle.spare}) {
    for (const oob::PortInfo& port : side.ports) {
      const int over = router_.portTowards(port.index, address);
      if (over != port.index) side.detours.push_back({port.index, address, side.worker->portInfo(over)});
    }
  }
  std::unique_lock lock(mutex_);
  std::shared_ptr<proto::PeerMonitor> monitor =
      peers_.call(handle.key, {handle.address, handle.spare}, *this);
  lock.unlock();
  return std::make_shared<ConnectRequest>(std::move(side), handle, std::move(monitor), router_, settings_);
}

ConnectionHandle ConnectionManager::connect(oob::Handle& handle, const std::function<Side()>& makeSide) {
  std::shared_ptr<ConnectRequest> request;  // may be a worker's last owner, so it outlives the lock
  std::unique_lock lock(mutex_);
  if (const auto found = requests_.find(handle.request); found != requests_.end()) {
    request = found->second;
    poller_.serve();
  } else {
    lock.unlock();
    Side side = makeSide();
    handle.request = randomNumber();
    request = makeRequest(std::move(side), handle);
    lock.lock();
    requests_[handle.request] = request;
    begun_[handle.request] = Clock::now();
  }
  lock.unlock();
  const auto forget = [&] {
    const std::lock_guard guard(mutex_);
    requests_.erase(std::exchange(handle.request, 0));
  };
  try {
    ConnectionHandle connection = request->advance();
    if (connection) forget();
    return connection;
  } catch (const std::exception&) {
    forget();
    throw;
  }
}

void ConnectionManager::closeListener(uint64_t listener) {
  std::unique_lock lock(mutex_);
  const auto closed = listeners_.extract(listener);
  lock.unlock();
  if (closed) closed.mapped()->close();
}

void ConnectionManager::reap(uintptr_t context) {
  std::unique_lock lock(mutex_);
  const auto listeners = extractContext(listeners_, context);
  const auto requests = extractContext(requests_, context);
  lock.unlock();
  for (const auto& [number, listener] : listeners) listener->close();
}

void ConnectionManager::onFrame(const std::shared_ptr<oob::Channel>& channel, const oob::Frame& frame) {
  if (peers_.onFrame(frame, channel)) return;
  if (const auto* call = std::get_if<oob::Connect>(&frame)) return onConnect(channel, *call);
  if (!channel->isAuthenticated()) return;
  if (const auto* accept = std::get_if<oob::Accept>(&frame)) return onAnswer(accept->request, frame);
  if (const auto* refusal = std::get_if<oob::Refuse>(&frame)) return onAnswer(refusal->request, frame);
  const oob::Routing& routing = *oob::sessionRoutingOf(frame);
  if (const auto found = workers_.find(routing.to.worker); found != workers_.end()) {
    found->second->post([worker = found->second, frame, channel] {
      worker->withEngine([&](proto::Engine& engine) { engine.onFrame(frame, channel); });
    });
  } else if (!std::holds_alternative<oob::Disconnect>(frame)) {
    channel->send(oob::Disconnect{routing.reversed(), {}});
  }
}

void ConnectionManager::onConnect(const std::shared_ptr<oob::Channel>& channel, const oob::Connect& call) {
  const auto found = listeners_.find(call.listener);
  if (found == listeners_.end() || !found->second->hasSecret(call.secret))
    return channel->send(proto::Answer::staleHandle(call));
  channel->authenticate();
  const auto worker = workers_.find(found->second->workerId());
  if (worker == workers_.end()) return channel->send(proto::Answer::staleHandle(call));
  worker->second->post([listener = found->second, call, channel] { listener->answer(call, channel); });
}

void ConnectionManager::onAnswer(uint64_t request, const oob::Frame& frame) {
  if (const auto found = requests_.find(request); found != requests_.end()) found->second->onAnswer(frame);
}

}  // namespace nccl_ucx::net::cm
