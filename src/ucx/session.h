#pragma once

#include <memory>
#include <optional>
#include <string>
#include <unordered_map>
#include <vector>

#include "ucx/stash.h"
#include "ucx/worker.h"

namespace nccl_ucx::ucx {

class Receiver;
class Sender;

struct Traffic {
  uint64_t messages = 0;
  uint64_t bytes = 0;

  // The empty part that an idle rail carries is no message.
  void count(uint32_t size, uint32_t total) {
    messages += size > 0 || total == 0;
    bytes += size;
  }
};

// All that passes between this worker and one other: the flows, the channels on them, and the credits.
class Session {
 public:
  // How long UCX is given to hand back cancelled operations. It needs no peer for that.
  static constexpr std::chrono::milliseconds kCancelTime{400};

  Session(Worker& worker, link::Party peer);
  ~Session();

  Worker& worker() const { return worker_; }
  const link::Party& peer() const { return peer_; }
  // Names the peer and both devices.
  const std::string& description() const { return description_; }

  // The session lasts as long as every link that has carried one of its handshakes.
  void watch(const std::shared_ptr<link::Link>& link);
  bool watches(const link::Link& link) const;

  // These throw if the session has ended. The receiver picks the flow.
  Receiver& addReceiver(uint32_t channel);
  Sender& addSender(uint32_t channel, uint32_t flow);
  void remove(Channel& channel);

  Stash& stash() { return stash_; }
  bool hasCredits(uint32_t credits) const { return credits_ >= credits; }
  void spendCredits(uint32_t credits) { credits_ -= credits; }
  // Credits ride back on whatever is sent next, and travel alone only when they are many.
  void oweCredits(uint32_t credits) { owedCredits_ += credits; }
  void repay(const Record& message, Flow& flow);
  bool owesManyCredits() const { return owedCredits_ >= worker_.self().credits / 4; }
  uint32_t takeOwedCredits() { return std::exchange(owedCredits_, 0); }

  Traffic sent;
  Traffic received;

  // From UCX's callbacks. `head` is empty, or one record whose body is `body`.
  bool onEnvelope(const Envelope& envelope);
  void onRecords(uint32_t flow, Bytes head, Bytes body);
  bool onRendezvous(Bytes head, void* descriptor, size_t size);
  void countOperations(int change) { operations_ += change; }

  // Bad news can overtake data, so it dooms a session, and `tend` ends it a moment later.
  void onUcxError(ucs_status_t status);
  void onProtocolError();
  void onPeerGone(const std::string& reason);
  void tend(Clock::time_point now);

  // Closes the endpoints, tells the peer and fails every channel. Not for UCX's callbacks.
  void abort(const std::string& reason);
  void leave();
  bool isDoomed() const { return doomedAt_.has_value(); }
  void requireAlive() const;
  // Whether it has ended, and UCX has let go of everything.
  bool isQuiet();
  bool isSpent();
  const std::string& reason() const { return reason_; }
  // Once for all the channels that are open, since an abort takes hundreds at a time.
  void warnOfLoss(const char* reason);

  // Whether a close that began at `since` should go on waiting. No second close waits for a silent peer.
  bool isWorthWaitingFor(Clock::time_point since);
  void noteAbandonedTransfers() { abandoned_ = true; }
  void ping(Clock::time_point now);

 private:
  Flow& flow(uint32_t index);
  void dispatch(uint32_t flow, const Record& record, Bytes body);
  void doom(const std::string& reason);
  void end(bool aborted);
  void watchWireUp(Clock::time_point now);
  void reportStall(Clock::time_point now);
  template <class Visitor>
  void forEachChannel(Visitor visit);

  Worker& worker_;
  const link::Party peer_;
  const std::string description_;
  std::vector<std::shared_ptr<link::Link>> links_;
  Stash stash_;
  std::vector<std::unique_ptr<Flow>> flows_;
  // Both are keyed by the number that the sender chose.
  std::unordered_map<uint32_t, std::unique_ptr<Sender>> senders_;
  std::unordered_map<uint32_t, std::unique_ptr<Receiver>> receivers_;
  unsigned receiversAdded_ = 0;
  size_t openChannels_ = 0;
  uint32_t credits_;
  uint32_t owedCredits_ = 0;
  int operations_ = 0;

  std::optional<Clock::time_point> doomedAt_;
  std::string reason_;
  bool peerGone_ = false;
  bool ended_ = false;
  bool warnedOfLoss_ = false;
  bool warnedOfStall_ = false;
  Clock::time_point nextInspection_;
  uint64_t receivedAtInspection_ = 0;
  size_t openAtInspection_ = 0;
  std::optional<unsigned> pingsAtWireUp_;
  bool unresponsive_ = false;
  bool abandoned_ = false;
};

}  // namespace nccl_ucx::ucx
