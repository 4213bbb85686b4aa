#pragma once

#include <memory>
#include <vector>

#include "base/clock.h"
#include "base/id_table.h"
#include "base/queue.h"
#include "ucx/core/transport.h"
#include "ucx/p2p/link.h"
#include "ucx/p2p/link_meter.h"
#include "ucx/p2p/peer.h"
#include "ucx/p2p/replay_log.h"
#include "ucx/p2p/stripe.h"

namespace nccl_ucx::ucx::p2p {

class Path;

// Up to here a message is small: it may share a packet, and never waits behind bulk.
inline constexpr uint32_t kLargestSmall = 16 << 10;
// Up to this much, puts over TCP share a completion message, and so wait for each other.
inline constexpr uint32_t kLargestShared = 512 << 10;
// What the kernel hands a NIC, or loopback, as one packet.
inline constexpr uint32_t kLargestBatch = 65000;

// What all the paths of one worker share.
struct PathContext {
  explicit PathContext(Transport& network) : transport(network) {}

  Transport& transport;
  IdTable<Path> paths;
  Queue<Path> scheduled;     // those with something to write or to settle
  unsigned delayedAcks = 0;  // paths that wait a few pumps for a record to send theirs with
  const std::unique_ptr<std::byte[]> packet = std::make_unique_for_overwrite<std::byte[]>(kLargestBatch);
};

// An ordered stream of records each way. It takes one endpoint, or under failover one after another.
class Path final : private Endpoint::Observer {
 public:
  enum class State : uint8_t {
    Unused,
    Offered,    // the peer has been sent our address
    Connected,  // we have its address; the two sides now exchange a Hello
    Open,
    Broken,  // under failover, by an error or a fence; `reopen` makes it Offered again
    Ended,   // by any other error, or by `close`
  };

  // The session.
  class Owner {
   public:
    virtual void sendAddress(oob::EndpointAddress frame) = 0;
    virtual void onPacket(Path& path, const Envelope& envelope, Bytes records) = 0;
    // May come from within progress, so it must close no path.
    virtual void onPathError(Path& path, Status status, const std::string& what) = 0;

   protected:
    ~Owner() = default;
  };

  Path(PathContext& context, Owner& owner, Peer& peer, const oob::PathName& name, const Position& position,
       LinkMeter& meter);
  Path(const Path&) = delete;
  Path& operator=(const Path&) = delete;
  ~Path();

  const oob::PathName& name() const { return name_; }
  State state() const { return state_; }
  Owner& owner() const { return owner_; }
  LinkMeter& meter() const { return meter_; }  // its rail's

  // Both throw if this host cannot make the endpoint.
  void open();
  void onAddress(const oob::EndpointAddress& frame);
  // For when the control socket may have lost it.
  void repeatAddress();
  void onHello();
  // Writes nothing from now on, but still receives and settles.
  void stopWriting() { writes_ = false; }
  void close();

  // Under failover. After `fence` nothing more of this epoch arrives, and `reopen` offers an endpoint on the
  // rail's present link. The peer's address then says what has to be sent again.
  void fence();
  void reopen();
  // Why it last broke, unless it has delivered since.
  const std::optional<Error>& lastError() const { return lastError_; }
  // For a Data or Eager record that has come, whose sender keeps something until it is acknowledged.
  void acknowledgeEarly(const Record& record, Path& control, bool moreMayCome);
  // Gives memory back if nothing has been sent since the last call.
  void trim();

  // A control record goes ahead of all stripes.
  void post(const Record& record, Bytes body = {});
  void enqueue(Stripe& stripe) {
    stripes_.push(stripe);
    schedule();
  }
  void abandonStripesOf(const StripeOwner& sender);
  // Has `pump` called.
  void schedule() {
    if (!std::exchange(scheduled, true)) context_.scheduled.push(*this);
  }
  // Writes until nothing is left or the endpoint is full; returns whether it must be called again.
  bool pump();

  void countReceived() { ++received_; }
  // Acknowledges, on `control`, what has come since the last call.
  void acknowledge(Path& control);
  void onAck(uint32_t count);
  bool hasUnacknowledgedData() const { return isBefore(acknowledged_, lastData_); }
  // The next record posted has been acknowledged once hasAcknowledged(nextRecord()) holds.
  uint32_t nextRecord() const { return sent_ + postedRecords_ + 1; }
  bool hasWritten(uint32_t record) const { return !isBefore(sent_, record); }
  bool hasUnwrittenOpen() const { return !hasWritten(lastOpen_); }
  bool hasAcknowledged(uint32_t record) const { return !isBefore(acknowledged_, record); }
  bool hasUnansweredRecords() const { return acknowledged_ != sent_ || postedRecords_ > 0; }
  // Whether the peer owes an answer.
  bool isWaiting() const;
  // To be called at each tick. Since when it has been waiting with no sign of progress.
  std::optional<Clock::time_point> checkStall(Clock::time_point now);
  Clock::duration stalledFor(Clock::time_point now) const { return now - stalledSince_.value_or(now); }
  // Whether a record that a small MTU would not let through awaits its acknowledgement.
  bool awaitsLargePacket() const { return isBefore(acknowledged_, lastLarge_); }

  Path* next = nullptr;
  bool scheduled = false;

 private:
  void onProgress() override { schedule(); }
  void onError(Status status, const char* what) override;

  Envelope envelope() const { return {remoteId_, peer_.window.limit()}; }
  Record acknowledgement() const {
    return {.kind = RecordKind::Ack, .connection = remoteId_, .value = received_};
  }
  void openEndpoint();
  void closeEndpoint();
  void sendAddress();
  void end(Status status, const char* what);
  void settle();

  // Among its connection's, for the keys.
  size_t linkOf(const Stripe& stripe) const { return log_ ? position_.current : stripe.rail; }
  Payload payloadOf(const Stripe& stripe, uint32_t skipped, size_t size) const;
  bool write();
  bool writeHello();
  bool writeControl();
  bool writeStripe(Stripe& stripe);
  bool writeBatch();
  bool writePiece(Stripe& stripe);
  bool writeCopy(Stripe& stripe);
  bool writePut();
  bool writeCompletions();
  bool completionsMayWait() const;
  bool putMayFollow() const;
  void markWritten(Queue<Stripe>& from, uint32_t size);
  void remember(Bytes packet, Bytes payload);

  void rewind(uint32_t received);
  void countDownToAck();
  void acknowledgeNow();
  void cancelAck() { context_.delayedAcks -= std::exchange(ackDelay_, 0) > 0; }

  PathContext& context_;
  Owner& owner_;
  Peer& peer_;
  const oob::PathName name_;
  const Position& position_;
  LinkMeter& meter_;
  const bool isTcp_;
  const bool copiesAll_;  // UD shares one queue pair, from which a send cannot be taken back
  const uint32_t batchCapacity_;
  const uint32_t tailSize_;

  State state_ = State::Unused;
  bool writes_ = true;
  enum class Hello : uint8_t { NotYet, Due, Sent } hello_ = Hello::NotYet;
  EndpointHandle endpoint_;
  uint32_t id_ = 0;
  uint32_t remoteId_ = 0;

  std::vector<std::byte> control_;  // records with their bodies
  uint32_t postedRecords_ = 0;      // those of them that will be counted
  Queue<Stripe> stripes_;
  Queue<Stripe> placed_;  // put, and their completion messages are due
  uint32_t placedBytes_ = 0;
  uint32_t placedCount_ = 0;
  Stripe* tailDue_ = nullptr;  // the last of them, if its end is yet to be written
  Queue<Stripe> inFlight_;
  uint32_t tracked_ = 0;
  bool trackerDue_ = false;  // an empty tracked packet must follow a copied one

  // Running counts of records.
  uint32_t sent_ = kFirstCount;
  uint32_t acknowledged_ = kFirstCount;
  uint32_t lastData_ = kFirstCount;
  uint32_t lastOpen_ = kFirstCount;
  uint32_t lastLarge_ = kFirstCount;
  uint32_t received_ = kFirstCount;
  uint32_t receivedAtLastAck_ = kFirstCount;

  uint32_t progressAtLastCheck_ = 0;
  std::optional<Clock::time_point> stalledSince_;

  // Under failover.
  std::optional<ReplayLog> log_;
  std::optional<Error> lastError_;
  uint32_t sentAtLastTrim_ = 0;
  uint32_t bytesSinceAck_ = 0;
  uint8_t ackDelay_ = 0;  // in pumps
  Path* ackCarrier_ = nullptr;
};

}  // namespace nccl_ucx::ucx::p2p
