#pragma once

#include <deque>
#include <map>
#include <memory>
#include <optional>
#include <unordered_set>

#include "ucx/p2p/failover.h"
#include "ucx/p2p/receiver.h"
#include "ucx/p2p/sender.h"

namespace nccl_ucx::ucx::p2p {

// What all the sessions of one worker share.
struct SessionContext : PathContext {
  SessionContext(Transport& network, oob::Dialer& sockets, const Settings& chosen, ProcessContext& shared)
      : PathContext(network), dialer(sockets), settings(chosen), process(shared) {}

  oob::Dialer& dialer;
  const Settings& settings;
  ProcessContext& process;
  IdTable<ConnectionEnd> ends;
  std::map<int, bool> carriers;  // of the ports, so that one update of the counters reads sysfs once for each
};

// All that passes between this worker and one other: the rails, the connections on them, and whether the peer
// lives. After a failure the two workers start a new session.
class Session final : private Path::Owner {
 public:
  enum class State : uint8_t {
    Connecting,  // a connect request is out, and the peer's side is not known yet
    Active,
    Draining,  // it has failed and writes no more, but bad news can overtake data, so it still receives
    Closed,    // its endpoints are gone, and its connections have failed
  };

  Session(SessionContext& context, oob::SessionId self, uint64_t peerWorker);
  Session(const Session&) = delete;
  Session& operator=(const Session&) = delete;
  ~Session();

  State state() const { return state_; }
  const oob::Routing& routing() const { return control_.routing(); }
  ControlPlane& control() { return control_; }
  bool isReclaimable() const { return state_ == State::Closed && ends_.empty(); }

  // Ends the state Connecting.
  void bind(oob::SessionId peer, const oob::PeerInfo& info, const std::shared_ptr<oob::Channel>& channel);
  // These throw unless it is active.
  std::unique_ptr<Sender> addSender(const oob::Accept& accept);
  std::unique_ptr<Receiver> addReceiver(const oob::Accept& accept);
  // Spreads incoming connections over the bulk paths.
  uint8_t nextFlow() { return static_cast<uint8_t>(flowsDealt_++ % context_.settings.flows); }
  // For an end that is about to be destroyed.
  void remove(ConnectionEnd& end);
  void requireActive() const;

  void onFrame(const oob::Frame& frame, const std::shared_ptr<oob::Channel>& channel, Clock::time_point now);
  void tick(Clock::time_point now);
  // One for each rail.
  void addCounters(Clock::time_point now, std::vector<telemetry::LinkCounters>& links);

  // Closing an end is `beginClose`, progress while `shouldAwaitClose`, and `endClose`.
  void beginClose(ConnectionEnd& end);
  bool shouldAwaitClose(const ConnectionEnd& end, Clock::time_point since, Clock::time_point now) const;
  // Afterwards nothing touches the end's buffers, even if that takes closing the session.
  void endClose(ConnectionEnd& end);

  // Starts to drain. Status::System says that the fault is this host's.
  void fail(Status status, const std::string& reason);
  // For a worker that has no connections left.
  void disconnect();

 private:
  // How far the reason for a failure can be trusted. A better one replaces it while the session drains.
  enum class Evidence : uint8_t { PathError, PeerEnded, PeerAborted, Certain };

  void sendAddress(oob::EndpointAddress frame) override { control_.send(std::move(frame)); }
  void onPacket(Path& path, const Envelope& envelope, Bytes records) override;
  void onPathError(Path& path, Status status, const std::string& what) override;

  std::vector<Rail*> railsFor(const oob::Accept& accept, bool sends);
  Rail* findRail(const oob::PathName& name);
  void describe();
  void onAddress(const oob::EndpointAddress& frame, Clock::time_point now);
  void repeatAddresses();
  void onRecord(Path& path, const Record& record, Bytes body);
  void onSessionRecord(Path& path, const Record& record);

  Clock::duration pingInterval() const;
  bool isPingDue(const Path& path, Clock::time_point now) const;
  void tickActive(Clock::time_point now);
  void watchControlSocket(Clock::time_point now);
  void watchPaths(Rail& rail, Clock::time_point now);
  void failStalled(const Rail& rail, const Path& path, bool smallOnesPass);
  void inspect(Clock::time_point now);
  std::optional<ConnectionEnd::Wait> oldestWait(Clock::time_point now);
  void reportStall(Clock::time_point now);
  bool seemsStopped(Clock::time_point now) const;
  void askIfPeerEnded(Clock::time_point now);
  bool awaitsNewsOfPeer() const;
  bool wouldWarnOfLoss(const ConnectionEnd& end) const;
  void markFault(const char* name, std::string text) const;

  void countTime(Clock::time_point now);
  telemetry::LinkState stateOf(const Rail& rail, Clock::time_point now) const;

  void drain(Evidence evidence, Status status, const std::string& reason);
  void tickDraining(Clock::time_point now);
  void close();
  template <class Visitor>
  void forEachPath(Visitor visit);

  SessionContext& context_;
  State state_ = State::Connecting;
  ControlPlane control_;
  std::optional<Peer> peer_;
  std::deque<Rail> rails_;
  std::optional<Failover> failover_;
  std::unordered_set<ConnectionEnd*> ends_;
  unsigned flowsDealt_ = 0;

  bool heardSinceTick_ = false;
  Clock::time_point lastHeard_;
  Clock::time_point lastProbe_;
  // While the control socket is out: the record on each rail whose acknowledgement shows that the peer lives.
  std::vector<uint32_t> outageProbes_;
  Clock::duration probedAtAge_{};  // of the outage
  bool probedSinceRefusal_ = false;

  Clock::time_point nextInspection_;
  Clock::time_point nextCreditReturn_;
  uint64_t receivedAtInspection_ = 0;
  bool warnedOfStall_ = false;
  std::optional<Clock::time_point> lastCounted_;

  enum class Closing : uint8_t { Orderly, Aborting, GivenUp } closing_ = Closing::Orderly;
  Evidence evidence_{};
  Clock::time_point drainingSince_;
  Clock::time_point lastDrainingTick_;
  Clock::duration drainingFor_{};  // without the pauses of this process
  unsigned quietTicks_ = 0;
};

}  // namespace nccl_ucx::ucx::p2p
