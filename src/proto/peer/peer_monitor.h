#pragma once

#include <memory>
#include <mutex>
#include <optional>
#include <vector>

#include "oob/channel.h"
#include "proto/peer/timers.h"

namespace nccl_ucx::proto {

// Owns the control sockets to one peer process, and is the only judge of whether that process lives. Any
// thread may call.
class PeerMonitor {
 public:
  enum class State : uint8_t {
    Running,      // it has answered, or has not had its grace yet
    Silent,       // a socket is acknowledged and no answer comes: it is stopped, or cut off behind a proxy
    Unreachable,  // nothing is acknowledged
    Gone,         // its control sockets have ended, and new ones are refused
  };

  struct Report {
    State state = State::Running;
    Patience patience;
    Duration silence{};  // of the ping that is out
    Duration unreachableFor{};
    uint64_t answered = 0;    // the number of a ping
    uint64_t generation = 0;  // grows when another socket takes over, so that frames may have been lost
    std::optional<oob::Channel::Loss> loss;  // of the last socket that failed since the last answer

    bool hasSocket = false;

    // Neither waits for the grace, so they only say what to do meanwhile.
    bool isResponsive() const { return state == State::Running && silence < patience.suspicion(); }
    bool seemsStopped() const {
      return !isResponsive() && state != State::Gone && unreachableFor == Duration();
    }
    // Why it is not responsive, for a message.
    std::string reason() const;
  };

  PeerMonitor(uint64_t ownKey, uint64_t key, Duration now) : ownKey_(ownKey), key_(key), now_(now) {}

  // A worker that its process calls stuck is Silent.
  Report report(uint64_t worker) const;
  // Returns the number of the first ping that is sent from now on.
  uint64_t ask();
  // Has it pinged once in each interval, for as long as this is called.
  void watch(Duration interval = kGrace);
  // A frame may be lost, but then the generation grows at one end or the other.
  void send(const oob::Frame& frame);
  // The kernel's, which a busy peer does not inflate.
  std::chrono::microseconds networkRoundTrip() const;
  // Warns unless the peer is running, once for all who wait for it.
  void warnIfOut(uint64_t worker, const std::string& peer, Duration timeout);

 private:
  friend class Peers;

  struct Socket {
    std::shared_ptr<oob::Channel> channel;
    bool dialled;
    bool answered;
    uint64_t lastPing = 0;
  };

  // These five take the lock.
  bool hasLiveSocket() const;
  void addAddresses(const std::vector<oob::Address>& addresses, oob::Dialer* dialer);
  void adopt(const std::shared_ptr<oob::Channel>& channel);
  void onPong(const oob::Pong& pong, const std::shared_ptr<oob::Channel>& channel);
  void tick(Duration now, oob::Dialer& dialer);

  bool isAsking() const { return answered_ < asked_; }
  Duration silence() const { return isAsking() ? now_ - askedAt_ : Duration(); }
  Patience patience() const;
  void ping();
  void pingOn(Socket& socket);
  void dropLostSockets();
  void dial(const oob::Address& address, oob::Dialer& dialer);
  void redial(oob::Dialer& dialer);
  template <class Predicate>
  void hangUpIf(Predicate isUnwanted);

  const uint64_t ownKey_;
  const uint64_t key_;

  mutable std::mutex mutex_;
  Duration now_;
  std::vector<oob::Address> addresses_;
  std::vector<Socket> sockets_;  // frames go by the first
  uint64_t generation_ = 0;
  State state_ = State::Running;

  uint64_t asked_ = 0;
  uint64_t answered_ = 0;
  bool asksAgain_ = false;
  Duration askedAt_{};
  Duration answerTime_{};
  Duration lastAnswerTime_{};
  std::chrono::microseconds networkRoundTrip_{};
  std::vector<uint64_t> stuckWorkers_;
  Duration stuckSince_{};

  // Since the last answer.
  std::optional<Duration> dialledAt_;
  std::optional<oob::Channel::Loss> loss_;
  unsigned hangUps_ = 0;
  bool refused_ = false;
  Duration unreachableFor_{};
  Duration reachableFor_{};
  std::string warnedOf_;
};

}  // namespace nccl_ucx::proto
