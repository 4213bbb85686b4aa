#include "net/cm/listener.h"

#include <algorithm>

#include "base/random.h"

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

// The two ends may be fused differently, so the ports of the smaller device are used in turn.
std::vector<oob::RailInfo> Listener::pairPorts(const oob::Connect& call) const {
  std::vector<oob::RailInfo> rails;
  for (size_t i = 0; i < std::max(call.ports.size(), side_.ports.size()); ++i) {
    const oob::PortInfo& theirs = call.ports[i % call.ports.size()];
    const oob::PortInfo ours =
        side_.worker->portInfo(router_.portTowards(side_.ports[i % side_.ports.size()].index, theirs));
    if (const auto why = oob::disagreement(call.peer, theirs, side_.self, ours))
      throw Error(Status::InvalidUsage, *why);
    const auto isSame = [&](const oob::RailInfo& rail) {
      return rail.sender.index == theirs.index && rail.receiver.index == ours.index;
    };
    if (std::ranges::none_of(rails, isSame)) rails.push_back({theirs, ours});
  }
  return rails;
}

std::vector<oob::RailInfo> Listener::pairStandbys(const oob::Connect& call,
                                                  const std::vector<oob::RailInfo>& rails) const {
  if (rails.size() > 1 || call.standby.empty() || side_.standby.empty()) return {};
  const oob::PortInfo& theirs = call.standby.front();
  const oob::PortInfo ours = side_.worker->portInfo(
      router_.standbyTowards(rails.front().receiver.index, side_.standby.front().index, theirs));
  if (oob::disagreement(call.peer, theirs, side_.self, ours)) return {};
  return {{theirs, ours}};
}

void Listener::answer(const oob::Connect& call, const std::shared_ptr<oob::Channel>& channel) {
  using Kind = oob::Refuse::Kind;
  const std::lock_guard lock(mutex_);
  // A caller whose control socket broke asks again.
  if (answer_ && call.request == request_) return channel->send(*answer_);
  if (answer_ || !side_.worker) return channel->send(staleHandle(call));
  request_ = call.request;
  try {
    oob::Accept accept{.routing = {}, .request = call.request, .peer = side_.self, .rails = pairPorts(call)};
    accept.standby = pairStandbys(call, accept.rails);
    comm_ = ucx::ReceiveComm::open(side_.worker, call, channel, accept);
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
  answer_ = oob::Refuse{
      call.routing.reversed(), call.request, isMismatch ? Kind::Mismatch : Kind::Fault,
      (isMismatch ? "" : "it failed to take the connection, and says: ") + std::string(failure_->what())};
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
