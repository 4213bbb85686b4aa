#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "base/clock.h"
#include "oob/channel.h"

namespace nccl_ucx::ucx::p2p {

// Of a longer gap between two ticks, only this much counts against the peer.
inline constexpr std::chrono::milliseconds kLateTick{200};

// A session's use of control sockets. It sends on one, dials again when that is lost, and keeps track of when
// the peer was seen to run.
class ControlPlane {
 public:
  struct Outage {
    oob::Channel::Loss loss;
    // Without the pauses of this process, in which it could not dial or hear an answer.
    Clock::duration age{};
    bool refused = false;  // nothing listens where the peer did
  };

  ControlPlane(oob::Dialer& dialer, oob::SessionId self) : dialer_(dialer), routing_{self, {}} {}

  const oob::Routing& routing() const { return routing_; }
  void aimAt(oob::SessionId peer) { routing_.to = peer; }
  // Keeps a socket open for as long as the session lasts, since the peer may be using it.
  void hold(const std::shared_ptr<oob::Channel>& channel);
  // Sends on this one from now on.
  void use(const std::shared_ptr<oob::Channel>& channel);
  // Under failover: replaces a socket as soon as a ping gets stuck in it, long before it counts as lost.
  void replaceEarly() { replacesEarly_ = true; }
  bool holdsNone() const { return held_.empty(); }

  template <class Frame>
  void send(Frame frame) {
    frame.routing = routing_;
    if (current_) current_->send(frame);
  }

  // Returns whether another socket has taken over, so that frames may have been lost.
  bool tick(Clock::time_point now, const std::vector<oob::Address>& peerAddresses);
  const std::optional<Outage>& outage() const { return outage_; }
  std::chrono::microseconds roundTrip() const { return current_->roundTrip(); }

  // Does nothing while a ping is unanswered, or the last is recent.
  void ping(Clock::time_point now);
  // Returns as `tick` does.
  bool onPing(const oob::Ping& ping, const std::shared_ptr<oob::Channel>& channel, Clock::time_point now);
  // How long a ping has gone unanswered.
  Clock::duration silence(Clock::time_point now) const {
    return pinging_ ? now - lastPing_ : Clock::duration();
  }
  bool hasAnsweredSince(Clock::time_point time) const { return lastSeenRunning_ >= time; }
  bool hostAnswers() const { return current_->isAcknowledged(); }
  // Pings even while there is no answer. `isPeerStopped` needs it to be called several times a second.
  void keepPinging(Clock::time_point now);
  // Whether the peer's host has taken ping after ping, and its process has answered none.
  bool isPeerStopped(Clock::time_point now) const;
  // For how long since `start` both processes are known to have run without a pause.
  // During an outage nothing is known of the peer, so it counts as running.
  Clock::duration runTimeSince(Clock::time_point start) const;

 private:
  // How much had been written to the socket at some time. Other sessions write to it too, so it may be
  // healthy and yet never be wholly acknowledged.
  struct Mark {
    Clock::time_point time;
    uint64_t bytes = 0;
  };

  // A socket that may take over, once the peer's host has acknowledged the session's frame on it.
  struct Candidate {
    std::shared_ptr<oob::Channel> channel;
    uint64_t bytes;

    bool works() const { return channel->acknowledgedBytes() >= bytes; }
  };

  bool isAcknowledged(const Mark& mark) const { return current_->acknowledgedBytes() >= mark.bytes; }
  void sendPing(Clock::time_point now);
  bool isStuck(Clock::time_point now);
  void switchTo(const std::shared_ptr<oob::Channel>& channel, Clock::time_point now);
  void redial(Clock::time_point now, const std::vector<oob::Address>& peerAddresses);

  oob::Dialer& dialer_;
  oob::Routing routing_;
  std::shared_ptr<oob::Channel> current_;
  std::vector<std::shared_ptr<oob::Channel>> held_;
  std::vector<Candidate> candidates_;
  std::optional<Outage> outage_;
  Clock::time_point lastDial_;
  bool replacesEarly_ = false;

  bool pinging_ = false;
  Clock::time_point lastPing_;
  Mark lastRepeat_;
  Mark watched_;                 // by `isStuck`
  Clock::time_point lastTaken_;  // when the newest ping that the peer's host has acknowledged was sent
  Clock::time_point answerDue_;  // from then on, only a stopped process explains the silence
  Clock::duration repeatAfter_{};
  Clock::time_point lastTick_;
  Clock::time_point runningSince_;
  Clock::time_point lastSeenRunning_;
};

}  // namespace nccl_ucx::ucx::p2p
