#pragma once

#include <array>
#include <vector>

#include "proto/path/pace.h"

namespace nccl_ucx::proto {

// Up to here a message is small, and never waits behind bulk.
inline constexpr uint32_t kLargestSmall = 16 << 10;
// Up to this much, puts over TCP share a packet for their records, and so wait for each other.
inline constexpr uint32_t kLargestShared = 512 << 10;
// After this much a stripe lets the others on its path have a turn. It also bounds what an abort waits for.
inline constexpr uint32_t kTurnSize = 4 << 20;

// Turns one path's stripes and records into puts and packets, and does so again on a new endpoint.
//
// A stripe is taken a turn at a time. Each turn has a record in the log, which holds the turn's bytes or else
// follows their put. A turn that has been taken is always carried out, so the two ends' counts agree.
class Writer {
 public:
  // Where the writing goes.
  struct Target {
    Endpoint& endpoint;
    uint32_t path;  // the peer's id for it
    int link;       // whose keys to use; -1 for that of each stripe's rail
  };

  Writer(PathContext& context, Pace& pace, const oob::PortInfo& local, const oob::PortInfo& remote,
         bool isBulk);

  const RecordLog& log() const { return log_; }
  // The most that one record's body can be.
  uint32_t room() const { return packetRoom_ - sizeof(PacketHead); }
  bool hasWork() const { return !stripes_.empty() || oldestTurn_ != nextTurn_; }
  // Whether a record that a small MTU would not let through awaits its acknowledgement.
  bool awaitsLargePacket() const { return log_.acknowledged() < lastLarge_; }
  // Whether a connection's record does.
  bool isNeeded() const { return log_.acknowledged() < lastNeeded_ || !stripes_.empty(); }
  // Whether the peer would miss something if this worker went now.
  bool owesDelivery() const { return log_.acknowledged() < lastOwed_; }

  // A control record goes ahead of all stripes.
  void post(const Record& record, Bytes body);
  void oweLast() { lastOwed_ = log_.posted(); }
  void postAck(const Record& ack);
  void enqueue(Stripe& stripe) { stripes_.push(stripe); }
  // For a record that has been written without being kept.
  void skip() { log_.skip(); }
  // For the last record, which brings bytes.
  void onPosted(uint32_t bytes) {
    constexpr uint32_t kSmallestMtu = 1024;
    lastNeeded_ = log_.posted();
    if (bytes > kSmallestMtu) lastLarge_ = lastNeeded_;
  }
  void abandonStripesOf(const StripeOwner& sender);

  // Writes until nothing is left; false if the endpoint is full first.
  bool write(const Target& target);
  // Releases the turns whose records are acknowledged or, where that is enough, complete.
  void settle(uint64_t completed);
  // False unless that many have been written, and more than were acknowledged before.
  bool acknowledge(uint64_t count);
  // For a new endpoint.
  void rewind();
  // With `countsAsSent`, what TCP has been given does.
  void close(bool countsAsSent);

 private:
  struct Turn {
    Stripe* stripe;
    uint64_t record;
    uint32_t offset;
    uint32_t placed;  // bytes that go ahead of the record
    uint32_t wireBytes;
    uint32_t timedBytes;
    bool isInPieces;
    bool compresses;
  };

  // Copies are let go before they arrive. So the pace is told of them in batches, one at a time.
  struct Batch {
    uint32_t bytes = 0;
    uint32_t wireBytes = 0;
    uint64_t record = 0;  // the last, once its acknowledgement has been asked for
  };

  Turn& turn(uint32_t number) { return turns_[number % turns_.size()]; }
  bool take();
  uint32_t takeCopy(Stripe& stripe);
  void takePut(Stripe& stripe, bool isLast);
  Record recordFor(const Stripe& stripe, RecordKind kind, uint32_t value, uint32_t body);
  void addTurn(Stripe& stripe, const Record& record, uint32_t placed, bool compresses = false);
  bool writePuts(const Target& target);
  bool writePut(const Target& target);
  bool writePieces(const Target& target);
  bool writePacket(const Target& target);
  void release(Turn& turn);

  PathContext& context_;
  Pace& pace_;
  const bool isTcp_;
  const bool isDirect_;
  const bool timesCopies_;  // sparse small messages would seem to have crossed in one round trip
  // UD has no completions. Under failover, a NIC may die between its acknowledgement and its write.
  const bool awaitsAcks_;
  const uint32_t packetRoom_;

  RecordLog log_;
  std::vector<Record> acks_;
  Queue<Stripe> stripes_;
  uint64_t lastLarge_ = 0;
  uint64_t lastNeeded_ = 0;
  uint64_t lastOwed_ = 0;

  Batch filling_;
  Batch timed_;

  uint32_t oldestTurn_ = 0;
  uint32_t nextPut_ = 0;
  uint32_t nextTurn_ = 0;
  uint32_t piecesWritten_ = 0;  // bytes of the next put
  size_t placedBytes_ = 0;      // of all turns
  std::array<Turn, 64> turns_;
};

}  // namespace nccl_ucx::proto
