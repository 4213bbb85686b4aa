#pragma once

#include <optional>

#include "proto/path/link.h"
#include "proto/path/stall.h"
#include "proto/path/writer.h"

namespace nccl_ucx::proto {

class Rail;

// An ordered stream of records each way, through one endpoint after another.
class Path final : private Endpoint::Observer {
 public:
  enum class State : uint8_t {
    Unused,
    Offered,    // the peer has been sent our address
    Connected,  // we have its address; the two sides now exchange a Hello
    Open,
    Broken,  // by an error or a fence; `reopen` makes it Offered again
    Ended,
  };

  Path(PathContext& context, Rail& rail, const oob::PathName& name);
  Path(const Path&) = delete;
  Path& operator=(const Path&) = delete;
  ~Path() { close(false); }

  const oob::PathName& name() const { return name_; }
  State state() const { return state_; }
  PathContext& context() const { return context_; }
  Rail& rail() const { return rail_; }
  const Writer& writer() const { return writer_; }
  // Changes with each new endpoint.
  uint32_t id() const { return id_; }
  uint64_t attempt() const { return attempt_; }
  // On TCP, whether data may still come without a new endpoint.
  bool hasSocket() const {
    return state_ < State::Broken && (state_ == State::Open || hello_ == Hello::Sent);
  }
  bool hasBeenOpen() const { return hasBeenOpen_; }
  // An extra path that is not open counts for nothing, unless it has been given data.
  bool isDispensable() const { return name_.isExtra && state_ != State::Open && !writer_.isNeeded(); }
  // Why it last broke, unless it has delivered since.
  const std::optional<Error>& error() const { return error_; }

  // Throws if this host cannot make the endpoint.
  void open();
  void onAddress(const oob::EndpointAddress& frame);
  // For when the control socket may have lost it.
  void repeatAddress();
  void onHello();
  // After this nothing more comes through the present endpoint, and the count of records is final.
  void fence();
  // Offers a new endpoint, on the rail's present link. The peer's answer says what has to be sent again.
  void reopen(uint64_t attempt);
  // For a path that is stuck: repeats an offer that has had no answer, and otherwise reopens.
  void retry();
  // Writes nothing from now on, but still receives and settles.
  void stopWriting() { writes_ = false; }
  void close(bool countsAsSent);

  [[gnu::noinline]] void post(const Record& record, Bytes body = {});
  void oweLast() { writer_.oweLast(); }
  void enqueue(Stripe& stripe);
  // RC and DC without failover: writes a whole message and its record, with no stripe or turn. Returns the
  // record's number, or 0 if something is ahead of it or there is no room.
  uint64_t putAtOnce(const Payload& message, uint64_t address, uint64_t key, const Record& record);
  bool hasDelivered(uint64_t record) const { return record <= delivered_; }
  // False while the path is not open, or has no room.
  bool putCopy(Bytes bytes, uint64_t address, std::span<const uint64_t> keys) {
    return state_ == State::Open && writes_ && endpoint_->putCopy(bytes, address, keys[std::max(link_, 0)]);
  }
  void abandonStripesOf(const StripeOwner& sender) { writer_.abandonStripesOf(sender); }
  // Has `pump` called.
  void schedule() {
    if (!std::exchange(scheduled, true)) context_.worker.scheduled.push(*this);
  }
  // Writes until nothing is left or the endpoint is full; returns whether it must be called again.
  bool pump();

  // For each counted record that comes. Returns whether its acknowledgement should not wait for the tick.
  bool count(const Record& record) {
    ++received_;
    return (heldByPeer_ += sizeof record + record.body) >= mostHeldByPeer_ || record.wantsAck;
  }
  // Acknowledges on `carrier` what has come since the last call, or with `inFull` all that ever has.
  [[gnu::noinline]] void acknowledge(Path& carrier, bool inFull = false);
  void onAck(const Record& ack);
  void acknowledgeSegments() { endpoint_->acknowledgeSegments(); }

  // Whether the peer owes an answer.
  bool isWaiting() const;
  // Grows with every byte that is known to have moved.
  uint64_t progress() const;
  telemetry::TcpCounts takeCounts() { return endpoint_ ? endpoint_->takeCounts() : telemetry::TcpCounts(); }

  Stall stall;
  Path* next = nullptr;
  bool scheduled = false;

 private:
  void onProgress() override;
  void onError(Status status, const char* what) override;

  Writer::Target target() const { return {*endpoint_, remoteId_, link_}; }
  void openEndpoint();
  void sendAddress();
  void connect(const oob::EndpointAddress& frame);
  void onAcknowledged(uint64_t count);

  PathContext& context_;
  Rail& rail_;
  const oob::PathName name_;
  const uint32_t mostHeldByPeer_;  // bytes in its log

  State state_ = State::Unused;
  enum class Hello : uint8_t { NotYet, Due, Sent } hello_ = Hello::NotYet;
  bool writes_ = true;
  bool hasSentHello_ = false;
  bool hasBeenOpen_ = false;
  int link_ = -1;
  EndpointHandle endpoint_;
  uint32_t id_ = 0;
  uint32_t remoteId_ = 0;
  uint64_t attempt_ = 0;
  std::optional<Error> error_;

  uint64_t received_ = kFirstCount;
  uint32_t heldByPeer_ = 0;
  uint32_t kibReceivedByPeer_ = 0;  // through this endpoint
  uint64_t reportsOfBytes_ = 0;
  uint64_t delivered_ = 0;  // as far as this end knows
  Writer writer_;
};

}  // namespace nccl_ucx::proto
