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
  if (now - std::exchange(lastTick_, now) > kPause) runningSince_ = now;
  std::erase_if(held_, isLost);
  if (!current_) return false;
  if (!outage_) {
    std::optional<oob::Channel::Loss> loss = current_->loss();
    if (!loss) return false;
    outage_ = {now, std::move(*loss)};
    lastDial_ = {};
  }
  std::erase_if(candidates_, isLost);
  const auto working = std::ranges::find_if(candidates_, &oob::Channel::isAcknowledged);
  if (working == candidates_.end()) {
    redial(now, peerAddresses);
    return false;
  }
  use(*working);
  candidates_.clear();
  outage_.reset();
  pinging_ = false;
  runningSince_ = now;
  return true;
}

// Each dial starts afresh, because the kernel's own retries soon come many seconds apart.
void ControlPlane::redial(Clock::time_point now, const std::vector<oob::Address>& peerAddresses) {
  if (!candidates_.empty() && now - lastDial_ < 3 * kRedialInterval) return;
  if (!candidates_.empty()) return candidates_.clear();
  if (now - lastDial_ < kRedialInterval) return;
  lastDial_ = now;
  for (const oob::Address& address : peerAddresses) {
    try {
      // The ping tells the peer which session this socket is for.
      candidates_.emplace_back(dialer_.dial(address))->send(oob::Ping{routing_});
    } catch (const Error&) {
      // No descriptor is free now. The data paths decide meanwhile whether the peer lives.
    }
  }
}

void ControlPlane::ping(Clock::time_point now) {
  if (pinging_ || now - lastPing_ < kPingInterval) return;
  pinging_ = true;
  lastPing_ = now;
  send(oob::Ping{});
}

void ControlPlane::onPing(const oob::Ping& ping, const std::shared_ptr<oob::Channel>& channel,
                          Clock::time_point now) {
  channel->authenticate();
  hold(channel);
  if (!ping.isAnswer) {
    if (outage_) candidates_.push_back(channel);
    return channel->send(oob::Ping{ping.routing.reversed(), true});
  }
  if (!std::exchange(pinging_, false)) return;
  if (now - lastPing_ > kPause) runningSince_ = now;
  lastSeenRunning_ = lastPing_;
}

Clock::duration ControlPlane::runTimeSince(Clock::time_point start) const {
  return lastSeenRunning_ - std::max(start, runningSince_);
}

}  // namespace nccl_ucx::ucx::p2p
