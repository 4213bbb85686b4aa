#include "ucx/p2p/control_plane.h"

#include <algorithm>

namespace nccl_ucx::ucx::p2p {
namespace {

constexpr std::chrono::milliseconds kPingInterval{200};
constexpr std::chrono::milliseconds kRedialInterval{1000};
// A longer gap between two ticks, or before an answer, means that one of the processes was not running.
constexpr std::chrono::seconds kPause{1};

bool isLost(const std::shared_ptr<oob::Channel>& channel) {
  return channel->loss().has_value();
}

}  // namespace

void ControlPlane::hold(const std::shared_ptr<oob::Channel>& channel) {
  if (std::ranges::count(held_, channel) == 0) held_.push_back(channel);
}

void ControlPlane::use(const std::shared_ptr<oob::Channel>& channel) {
  hold(channel);
  current_ = channel;
}

bool ControlPlane::tick(Clock::time_point now, const std::vector<oob::Address>& peerAddresses) {
  const Clock::duration gap = now - std::exchange(lastTick_, now);
  if (gap > kPause) runningSince_ = now;
  if (outage_) outage_->age += std::min<Clock::duration>(gap, kLateTick);
  std::erase_if(held_, isLost);
  if (!current_) return false;
  if (std::optional<oob::Channel::Loss> loss = outage_ ? std::nullopt : current_->loss()) {
    outage_ = {std::move(*loss)};
    lastDial_ = {};
  }
  if (!outage_ && !isStuck(now)) {
    candidates_.clear();
    return false;
  }
  const auto working = std::ranges::find_if(candidates_, &Candidate::works);
  if (working == candidates_.end()) {
    redial(now, peerAddresses);
    return false;
  }
  switchTo(working->channel, now);
  if (replacesEarly_) send(oob::Ping{{}, false, true});
  return true;
}

// A link may die between a ping and its answer, so the ping is repeated; ever more rarely, or the pings would
// fill the socket of a stopped peer.
bool ControlPlane::isStuck(Clock::time_point now) {
  if (!replacesEarly_ || silence(now) < kPingInterval) return false;
  if (!isAcknowledged(watched_)) return now - watched_.time >= kPingInterval;
  if (silence(now) >= repeatAfter_) {
    repeatAfter_ = 2 * silence(now);
    send(oob::Ping{});
  }
  watched_ = {now, current_->sentBytes()};
  return false;
}

// Each flap would otherwise leave a socket behind. The last one is kept, as the peer may have just chosen it.
void ControlPlane::switchTo(const std::shared_ptr<oob::Channel>& channel, Clock::time_point now) {
  if (replacesEarly_ && current_ != channel) held_ = {current_};
  use(channel);
  candidates_.clear();
  outage_.reset();
  pinging_ = false;
  runningSince_ = now;
}

void ControlPlane::redial(Clock::time_point now, const std::vector<oob::Address>& peerAddresses) {
  const auto wasRefused = [](const Candidate& candidate) {
    const std::optional<oob::Channel::Loss> loss = candidate.channel->loss();
    return loss && loss->kind == oob::Channel::Loss::Kind::Refused;
  };
  if (outage_) outage_->refused |= std::ranges::any_of(candidates_, wasRefused);
  if (now - lastDial_ < kRedialInterval) return;
  lastDial_ = now;
  candidates_.clear();
  for (const oob::Address& address : peerAddresses) {
    try {
      const std::shared_ptr<oob::Channel> channel = dialer_.redial(address);
      channel->send(oob::Ping{routing_});  // tells the peer which session this socket is for
      candidates_.push_back({channel, channel->sentBytes()});
    } catch (const Error&) {
      // No descriptor is free now. The data paths decide meanwhile whether the peer lives.
    }
  }
}

void ControlPlane::ping(Clock::time_point now) {
  if (pinging_ || now - lastPing_ < kPingInterval) return;
  pinging_ = true;
  lastPing_ = now;
  answerDue_ = now + kPause;
  repeatAfter_ = {};
  sendPing(now);
  watched_ = lastRepeat_;
}

void ControlPlane::sendPing(Clock::time_point now) {
  send(oob::Ping{});
  lastRepeat_ = {now, current_->sentBytes()};
}

// One acknowledged ping proves nothing. The link may have failed just behind it, or have just returned.
void ControlPlane::keepPinging(Clock::time_point now) {
  if (!pinging_) return ping(now);
  const Clock::duration waited = now - lastRepeat_.time;
  if (waited < kPingInterval + 2 * roundTrip()) return;
  if (!isAcknowledged(lastRepeat_)) {
    // TCP backs off, so an answer that the outage has caught may take as long again.
    answerDue_ = std::max(answerDue_, now + waited + kPause);
    return;
  }
  // Nobody has watched the link meanwhile.
  if (waited > kPause + 2 * roundTrip()) answerDue_ = std::max(answerDue_, now + kPause);
  lastTaken_ = lastRepeat_.time;
  sendPing(now);
}

bool ControlPlane::isPeerStopped(Clock::time_point now) const {
  return pinging_ && lastTaken_ >= answerDue_ && now - lastRepeat_.time < kPause;
}

bool ControlPlane::onPing(const oob::Ping& ping, const std::shared_ptr<oob::Channel>& channel,
                          Clock::time_point now) {
  channel->authenticate();
  if (!replacesEarly_) hold(channel);
  if (ping.isAnswer) {
    // An answer on another socket must not hide that this one is stuck.
    if ((replacesEarly_ && channel != current_) || !std::exchange(pinging_, false)) return false;
    if (now - lastPing_ > kPause) runningSince_ = now;
    lastSeenRunning_ = lastPing_;
    return false;
  }
  channel->send(oob::Ping{ping.routing.reversed(), true});
  if (ping.takesOver && current_) {
    switchTo(channel, now);
    return true;
  }
  if (outage_ && !replacesEarly_) candidates_.push_back({channel, channel->sentBytes()});
  return false;
}

Clock::duration ControlPlane::runTimeSince(Clock::time_point start) const {
  return (outage_ ? lastTick_ : lastSeenRunning_) - std::max(start, runningSince_);
}

}  // namespace nccl_ucx::ucx::p2p
