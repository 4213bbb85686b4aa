#pragma once

#include <memory>
#include <optional>

#include "proto/session/process_context.h"
#include "proto/session/session_meter.h"

namespace nccl_ucx::proto {

// What all the sessions of one worker share.
struct SessionContext {
  WorkerContext worker;
  ProcessContext& process;
  Queue<ConnectionEnd> polled{};
};

// All that passes between this worker and one other, from the first handshake until either has failed or
// gone. After a failure the two workers start a new session.
class Session final : private PathContext::Owner {
 public:
  enum class State : uint8_t {
    Connecting,  // a connect request is out, and the peer's side is not known yet
    Active,
    Draining,  // it writes no more, but bad news can overtake data, so it still receives
    Closed,    // its endpoints are gone, and its connections have failed
  };

  Session(SessionContext& context, const oob::Routing& routing, std::shared_ptr<PeerMonitor> monitor)
      : context_(context), routing_(routing), monitor_(std::move(monitor)) {}
  Session(const Session&) = delete;
  Session& operator=(const Session&) = delete;
  ~Session() = default;

  State state() const { return state_; }
  const oob::Routing& routing() const { return routing_; }
  // Not for a session that has closed.
  PeerMonitor::Report peerReport() const { return monitor_->report(routing_.to.worker); }
  bool isReclaimable() const { return state_ == State::Closed && (!bound_ || bound_->connections.empty()); }
  bool hasRequests() const { return bound_ && bound_->peer.usage.hasRequests(); }
  // Whether the peer would miss something if this worker went now.
  bool owesDelivery();
  // For how long a control path has had no answer.
  Duration quietFor();

  // Ends the state Connecting.
  void bind(oob::SessionId peer, const oob::PeerInfo& info);
  // These throw unless it is active. The second fills in the routing, the receiver and the flow.
  std::unique_ptr<Sender> addSender(const oob::Accept& accept);
  std::unique_ptr<Receiver> addReceiver(oob::Accept& accept);
  void requireActive() const;
  // An end is closed by the first of these, and may be destroyed after the second.
  void close(ConnectionEnd& end);
  void remove(ConnectionEnd& end);

  void onFrame(const oob::Frame& frame);
  void tick(Duration now, Duration step);
  // Has the peer acknowledge at once.
  void hurry();
  void addCounters(Duration now, SessionMeter::Carriers& carriers,
                   std::vector<telemetry::LinkCounters>& links);

  // Both close it at once, and tell the peer. Neither may be called from within progress.
  void fail(Failure failure);
  void disconnect();

 private:
  // What it has once the peer is known.
  struct Bound {
    Bound(Session& session, const oob::PeerInfo& info);

    PathContext paths;
    Peer peer;
    Rails rails;
    Connections connections;
    SessionMeter meter;
    std::optional<Watchdog> watchdog;  // until the session closes
  };

  void sendAddress(oob::EndpointAddress frame) override;
  void onPacket(Path& path, const Envelope& envelope, Bytes records) override;
  [[gnu::noinline]] void onRecords(Path& path, const Envelope& envelope, Bytes records);
  [[gnu::noinline]] void onSessionRecord(Path& path, const Record& record, Bytes body);

  void tickActive(Duration now, Duration step);
  void tickDraining(Duration step);
  void drain(Failure failure, bool readsOn);
  void end();

  SessionContext& context_;
  oob::Routing routing_;
  std::shared_ptr<PeerMonitor> monitor_;  // until it closes
  State state_ = State::Connecting;
  std::optional<Bound> bound_;
  telemetry::Totals logged_;
  unsigned flowsDealt_ = 0;
  uint32_t lastingWaits_ = context_.process.lastingWaits;
  bool aborted_ = false;
  bool heard_ = false;  // since the last tick
  bool reads_ = true;
  Duration drainedFor_{};
  Duration nextInspection_{};
};

}  // namespace nccl_ucx::proto
