#pragma once

#include <map>
#include <unordered_map>

#include "ucx/p2p/session.h"

namespace nccl_ucx::ucx::p2p {

// One worker's sessions: the whole protocol, with no UCX, socket, clock or lock of its own.
class Engine {
 public:
  // The worker's id must be random, and unique in the job.
  Engine(uint64_t worker, Transport& transport, oob::Dialer& dialer, const Settings& settings,
         ProcessContext& process)
      : worker_(worker), lastSession_(worker >> 1), context_(transport, dialer, settings, process) {}
  // Disconnects from every peer.
  ~Engine();

  uint64_t worker() const { return worker_; }

  // The session that a connect request goes out from.
  Session& sessionToCall(uint64_t peerWorker, const std::shared_ptr<oob::Channel>& channel);
  // The session for a request that has come; null if the caller's session is one that has ended here.
  Session* sessionToAnswer(const oob::Connect& call, const std::shared_ptr<oob::Channel>& channel);
  // The session for a request that has been accepted. Throws if it has ended meanwhile.
  Session& sessionAccepted(const oob::Accept& accept, const std::shared_ptr<oob::Channel>& channel);
  // The peer has refused a request because its side of that session has ended.
  void onSessionRefused(const oob::SessionId& session);

  void onPacket(Bytes packet) noexcept;
  // For the frames of a session, as opposed to those of a handshake.
  void onFrame(const oob::Frame& frame, const std::shared_ptr<oob::Channel>& channel, Clock::time_point now);
  // To be called ten times a second.
  void tick(Clock::time_point now);
  // A close that has to wait pings every peer, so that all the stopped ones are found in the same time.
  void pingPeers(Clock::time_point now);

  // Writes what the paths have waiting.
  void pump() {
    if (!context_.scheduled.empty()) pumpScheduled();
  }
  // Whether it must be pumped again before the worker may sleep.
  bool hasDelayedAcks() const { return context_.delayedAcks > 0; }

 private:
  // A worker that connects to itself has two sessions, one for each end.
  using PeerKey = std::pair<uint64_t, bool>;

  PeerKey keyOf(uint64_t peerWorker, bool calls) const {
    return {peerWorker, calls && peerWorker == worker_};
  }
  Session* find(uint64_t number) const;
  Session* currentFor(const PeerKey& key) const;
  Session& addSession(const PeerKey& key);
  void pumpScheduled();
  void updateCounters(Clock::time_point now);

  const uint64_t worker_;
  uint64_t lastSession_;
  SessionContext context_;
  std::unordered_map<uint64_t, std::unique_ptr<Session>> sessions_;  // by number
  std::map<PeerKey, uint64_t> newest_;
  Clock::time_point nextCount_;
};

}  // namespace nccl_ucx::ucx::p2p
