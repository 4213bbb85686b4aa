#pragma once

#include <map>
#include <unordered_map>

#include "proto/session/session.h"

namespace nccl_ucx::proto {

// One worker's sessions: the whole protocol, with no UCX, socket, clock or lock of its own.
class Engine {
 public:
  template <class End>
  struct Opened {
    Session* session = nullptr;
    std::unique_ptr<End> end;
  };

  // The worker's id must be random, and unique in the job.
  Engine(uint64_t worker, Transport& transport, Landings& landings, const Settings& settings,
         ProcessContext& process);
  // Disconnects from every peer.
  ~Engine();

  uint64_t worker() const { return worker_; }
  ProcessContext& process() const { return context_.process; }

  // The routing for a connect request.
  oob::Routing routeCall(uint64_t peerWorker, const std::shared_ptr<PeerMonitor>& monitor);
  // For a request that has come: completes `accept`, and sends it. Empty if the caller's session is one that
  // has ended here.
  Opened<Receiver> openReceiver(const oob::Connect& call, const std::shared_ptr<oob::Channel>& channel,
                                oob::Accept& accept);
  // For a request that has been accepted. Throws if its session has ended meanwhile.
  Opened<Sender> openSender(const oob::Accept& accept);
  // The peer has refused a request because its side of that session has ended.
  void onSessionRefused(const oob::SessionId& session);

  void onPacket(Bytes packet) noexcept {
    Envelope envelope{};
    // A packet for an endpoint that has been closed may still have been waiting in the interface.
    if (Path* path = take(packet, envelope) ? context_.worker.paths.find(envelope.path) : nullptr)
      path->context().owner.onPacket(*path, envelope, packet);
  }
  // For the frames of a session, as opposed to those of a handshake.
  void onFrame(const oob::Frame& frame, const std::shared_ptr<oob::Channel>& channel);
  // To be called once in each kTick.
  void tick();

  // Writes what the paths have waiting.
  void pump() {
    if (!context_.worker.scheduled.empty()) pumpScheduled();
  }
  // For when progress has found nothing.
  void onIdle() {
    if (context_.worker.lastSmall != 0) acknowledgeSmall();
  }
  // Whether a connection waits for a slot, or for room to write one. Neither raises an event.
  bool needsPolling() const { return !context_.polled.empty(); }
  // Those connections take turns.
  [[gnu::noinline]] void pollNext();
  void pollAll();

  // Calls visit(session) for each that is still to deliver something.
  template <class Visitor>
  void forEachOwing(Visitor visit) {
    for (const auto& [number, session] : sessions_) {
      if (session->owesDelivery()) visit(*session);
    }
  }
  // These two ask the same of any of its sessions.
  bool owesDelivery() const { return anySession(&Session::owesDelivery); }
  bool hasRequests() const { return anySession(&Session::hasRequests); }

 private:
  // A worker that connects to itself has two sessions, one for each end.
  using PeerKey = std::pair<uint64_t, bool>;

  PeerKey keyOf(uint64_t peerWorker, bool calls) const {
    return {peerWorker, calls && peerWorker == worker_};
  }
  bool anySession(const std::function<bool(Session&)>& holds) const;
  Session* find(uint64_t number) const;
  Session* currentFor(const PeerKey& key) const;
  Session& addSession(const PeerKey& key, std::shared_ptr<PeerMonitor> monitor);
  [[gnu::noinline]] void pumpScheduled();
  [[gnu::noinline]] void acknowledgeSmall();
  void updateCounters();

  const uint64_t worker_;
  uint64_t lastSession_;
  SessionContext context_;
  RunClock clock_;
  std::unordered_map<uint64_t, std::unique_ptr<Session>> sessions_;  // by number
  std::map<PeerKey, uint64_t> newest_;
  Duration nextCount_{};
};

}  // namespace nccl_ucx::proto
